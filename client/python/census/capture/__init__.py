"""The hook behind `census capture`.

The client carries these files, and puts them on the path of the user's own interpreter. So they
import nothing else of this package, and only torch besides the standard library.
"""
