"""One study: a matrix and a spec, whose results are computed when first asked for, judged, recorded and saved."""
