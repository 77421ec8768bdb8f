"""The thesis method: CatBoost over the KS p-values of single outputs."""
