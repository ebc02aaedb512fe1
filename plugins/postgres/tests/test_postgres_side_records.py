from agentcore.checkpoint.postgres import PostgresSaver


def test_a_side_record_reaches_another_connection(postgres_url):
    with PostgresSaver(postgres_url) as one, PostgresSaver(postgres_url) as other:
        assert [saver.add_side_record("t", "shop/1/stop", b"now") for saver in (one, other)] == [True, False]
        assert other.get_side_record("t", "shop/1/stop") == b"now"
        assert list(other.list_threads()) == []

        other.delete_side_record("t", "shop/1/stop")
        assert one.get_side_record("t", "shop/1/stop") is None
