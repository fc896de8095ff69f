"""Layout detection, and the conversion of each layout to a table of periods by candidates."""
