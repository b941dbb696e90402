"""The default recipe: MobileNetV2 features and a head fitted in closed form, with NumPy alone."""
