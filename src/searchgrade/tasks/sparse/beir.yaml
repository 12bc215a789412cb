# What a collection of texts changes in defaults.yaml. All its queries are kept, so the gates follow the starter.
queries: 20000
min_ndcg_at_10: null
min_recall_at_100: null
