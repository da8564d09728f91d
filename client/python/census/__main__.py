from .program import become_client

become_client()
