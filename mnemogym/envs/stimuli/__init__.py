"""Drawing what participants see: trees, cards and 3D scenes."""
