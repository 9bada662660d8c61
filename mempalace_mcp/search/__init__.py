"""Finding passages: the legs, their fusion, rescoring and excerpts."""
