"""Reading and writing video. Only `addresses` and `settings` can be imported without PyAV."""
