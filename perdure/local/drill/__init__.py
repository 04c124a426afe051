"""The drill: real processes killed under real runs, and the damage counted from the outside."""
