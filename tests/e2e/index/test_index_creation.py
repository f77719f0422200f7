"""`index` classifies a failed create-index request by the `type` member of the error."""

from indexer import Indexer
from mock_opensearch import DISCONNECT, MockOpenSearch, make_error_response


class CreationFaultCluster(MockOpenSearch):
    """Creates each index, but responds with the next of `responses`."""

    def __init__(self, *responses):
        super().__init__()
        self.responses = list(responses)

    def route_request(self, method, path, body, headers):
        response = super().route_request(method, path, body, headers)
        return self.responses.pop(0) if method == "PUT" and path.count("/") == 1 else response


def test_index_created_by_request_with_lost_response_is_used(rowfold, item_feed):
    already_exists = make_error_response(400, "resource_already_exists_exception")
    with CreationFaultCluster(DISCONNECT, already_exists) as cluster:
        Indexer(rowfold, cluster.url).start().wait()
        assert not cluster.responses
        assert cluster.get_documents("item") == rowfold.build_expected()


def test_error_reason_is_not_parsed_as_error_type(rowfold, item_feed):
    response = make_error_response(400, "mapper_parsing_exception")
    response["error"]["reason"] = "no handler for the type of field [resource_already_exists_exception]"
    with CreationFaultCluster(response) as cluster:
        assert "check --mapping" in Indexer(rowfold, cluster.url).start().wait(2).stderr
        assert cluster.aliases == {}
