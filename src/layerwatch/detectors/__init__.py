"""The methods behind one interface, the stages that fit them, and their results."""
