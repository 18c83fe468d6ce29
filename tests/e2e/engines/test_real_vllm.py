"""vLLM's own metrics, forwarded by the stat logger. It runs with a worker that invents tokens in place of a model."""

from e2e.python.interpreter import comparable, metadata
from harness import Scrape, wait_until

PRELUDE = """
import asyncio, prometheus_client, tiny_model, vllm_rig
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.metrics.loggers import PrometheusStatLogger, load_stat_logger_plugin_factories
"""


def test_the_engine_gives_both_loggers_the_same_samples(daemon, start_engine):
    python = start_engine(INFERMETER_VLLM="1")
    python(PRELUDE)
    # The stock logger is kept by name. It is built last, since building ours unregisters its metrics.
    stock_text = python("""
        async def main():
            extras = {"enable_lora": True, "enable_mfu_metrics": True, "kv_cache_metrics": True}
            arguments = tiny_model.engine_arguments(**tiny_model.SPECULATING, **extras)
            engine = AsyncLLM.from_engine_args(AsyncEngineArgs(**arguments))
            stock = PrometheusStatLogger(engine.vllm_config)
            stock.log_engine_initialized()
            engine.logger_manager.stat_loggers.append(stock)
            await vllm_rig.generate(engine, requests=20, prompt_tokens=40, output_tokens=16)
            engine.shutdown()

        asyncio.run(main())
        prometheus_client.generate_latest().decode()
    """)
    text = daemon.get("/metrics")
    ours, stock = comparable(text, "vllm:"), comparable(stock_text, "vllm:")
    print(len(stock), "samples in", len(metadata(text, "vllm:")) // 2, "families")
    assert ours.keys() == stock.keys()
    for key, value in stock.items():
        # Each logger reads the clock for LoRA, and the daemon adds up a sum in another order.
        slack = 5 if key[0] == "vllm:lora_requests_info" else 1e-12 * value if key[0].endswith("_sum") else 0
        assert abs(ours[key] - value) <= slack, key
    shown = {line[2] for line in metadata(text, "vllm:")}
    assert metadata(text, "vllm:") == [line for line in metadata(stock_text, "vllm:") if line[2] in shown]

    scrape = Scrape(text)
    assert (scrape("vllm:prompt_tokens_total"), scrape("vllm:generation_tokens_total")) == (800, 320)
    assert 0 < scrape("vllm:spec_decode_num_accepted_tokens_total") < scrape("vllm:spec_decode_num_draft_tokens_total")
    assert scrape.ledger()[1:] == (0, 0)


def test_installed_but_off_the_plugin_is_passed_over_in_silence(daemon, start_engine):
    python = start_engine()
    python(PRELUDE)
    python("import logging.handlers; seen = logging.handlers.BufferingHandler(99); seen.setLevel('WARNING')")
    assert python("logging.getLogger('vllm').addHandler(seen); load_stat_logger_plugin_factories()") == []
    assert python("[record.getMessage() for record in seen.buffer]") == []
    assert daemon.scrape()("infermeter_producers") == 0


def test_one_setting_moves_the_metrics_of_vllm_serve_and_nothing_counts_twice(start_daemon, start_engine):
    daemon = start_daemon("--compat", "vllm")
    python = start_engine(INFERMETER_VLLM="1")
    python("import tiny_model, vllm_server; server = vllm_server.Server(tiny_model.engine_arguments())")
    wait_until(lambda: python("server.is_up()"), timeout=800)
    python("server.post('/v1/completions', {'prompt': [10] * 40, 'max_tokens': 16})")
    wait_until(lambda: daemon.scrape()("vllm:request_success_total"))
    scrape, own = daemon.scrape(), Scrape(python("server.get('/metrics')"))
    for name, value in {
        "vllm:request_success_total": 1,
        "vllm:generation_tokens_total": 16,
        "vllm:time_to_first_token_seconds_count": 1,
        "vllm:cache_config_info": 1,
        "infermeter_generated_tokens_total": 16,
        "infermeter_series_conflicts_total": 0,
    }.items():
        assert scrape(name) == value, name
    # The API layer makes this one itself, past every stat logger.
    left_behind = {name.rpartition("_")[0] for name, _ in comparable(own.text, "vllm:")}
    assert left_behind == {"vllm:request_render_duration_seconds"}
    assert own("http_requests_total", handler="/v1/completions") == 1


def test_two_servers_of_one_model_show_as_two(daemon, start_engine):
    python = start_engine(INFERMETER_VLLM="1")
    python("from tiny_model import engine_arguments; from vllm_server import Server")
    for port in (8000, 8001):
        python(f"server{port} = Server(engine_arguments(max_num_seqs=1), {port})")
        wait_until(lambda port=port: python(f"server{port}.is_up()"), timeout=800)
    python("sent = [server8000.send('/v1/completions', {'prompt': [10], 'max_tokens': 5000}) for _ in range(10)]")
    python("server8001.post('/v1/completions', {'prompt': [10], 'max_tokens': 2})")

    def queues(name):
        return {labels.get("server_number"): value for labels, value in daemon.scrape().find(name)}

    wait_until(lambda: queues("vllm:num_requests_waiting") == {None: 9, "2": 0})
    assert queues("infermeter_requests_waiting") == {None: 9, "2": 0}
    assert sorted(engine["group"] for engine in daemon.snapshot()["engines"]) == ["vllm-8000", "vllm-8001"]
