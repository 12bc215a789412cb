"""The program behind check.sh. It and all that it imports need only the standard library of Python 3.10."""
