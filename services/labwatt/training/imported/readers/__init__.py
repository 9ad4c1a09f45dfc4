"""A `UserModel` for each library. `loading.py` chooses among them."""
