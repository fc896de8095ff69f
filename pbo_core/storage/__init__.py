"""Study files, library directories, their schemas and verification."""
