import pytest


@pytest.mark.parametrize("query, start", [("?format=json", b"{"), ("?format=yaml", b"openapi:")])
def test_the_schema_comes_in_the_format_asked_for(api, owner, query, start):
    assert api(owner).get(f"/api/v1/schema/{query}").content.startswith(start)
