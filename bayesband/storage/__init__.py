"""What users store: `saved` agents in netCDF, and the `journal` in a database. `names` holds their names."""
