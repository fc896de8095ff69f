"""Chart builders, with one module per dashboard page. The title of each chart states its finding."""
