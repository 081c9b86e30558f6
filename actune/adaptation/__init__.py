"""Finding a model's activation sites, and replacing them."""
