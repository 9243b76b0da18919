"""Reading users' delimited text files. Only `gemjax.storage.tables.table` imports pandas."""
