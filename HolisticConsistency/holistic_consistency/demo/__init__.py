"""The bundled model and scans."""
