"""SGLang's own collectors, driven alike with and without infermeter."""

from e2e.python.interpreter import comparable, metadata

# These gauges import prometheus_client themselves, past the collectors' hooks.
UNHOOKED = {"sglang:routing_key_running_req_count", "sglang:routing_key_all_req_count"}


def samples(text):
    return {
        (name, tuple((key, "any" if key == "pid" else value) for key, value in labels)): number
        for (name, labels), number in comparable(text, "sglang:").items()
    }


def test_both_routes_give_the_stock_samples(start_daemon, start_engine, tmp_path_factory):
    def run(stat_loggers, **env):
        folder = str(tmp_path_factory.mktemp("multiprocess"))
        python = start_engine(PROMETHEUS_MULTIPROC_DIR=folder, SGLANG_EPLB_HEATMAP_COLLECTION_INTERVAL="1", **env)
        python("from sglang.srt.plugins import load_plugins; load_plugins()")
        python("import pickle, infermeter.sglang; from sglang_rig import *")
        print(python(f"collectors = build({stat_loggers}); drive(collectors)"), "methods called")
        return python

    daemon = start_daemon()
    stock_text = run(None)("own_metrics()")
    stock = samples(stock_text)
    assert daemon.scrape()("infermeter_producers") == 0, "the plugin is installed, but off"
    assert len(stock) > 900
    print(len(stock), "samples in", len(metadata(stock_text, "sglang:")) // 2, "families")

    routes = [("pickle.loads(pickle.dumps(infermeter.sglang.stat_loggers()))", {}), (None, {"INFERMETER_SGLANG": "1"})]
    for stat_loggers, env in routes:
        python = run(stat_loggers, **env)
        text, left_behind = daemon.get("/metrics"), samples(python("own_metrics()"))
        assert {name for name, _ in left_behind} == UNHOOKED
        assert {**samples(text), **left_behind} == stock
        assert metadata(text, "sglang:") == [
            line for line in metadata(stock_text, "sglang:") if line[2] not in UNHOOKED
        ]

        applied, dropped, invalid = daemon.scrape().ledger()
        assert (dropped, invalid) == (0, 0)
        python("collectors['tokenizer'].observe_inter_token_latency(FRONT, 0.5, 64)")
        assert daemon.scrape().ledger()[0] == applied + 1
        assert python.finish() == 0
        daemon.stop()
        daemon = start_daemon()
