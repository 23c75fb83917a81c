"""Result types, geometry, the model card and errors."""
