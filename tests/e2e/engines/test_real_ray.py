"""Real Ray Serve replicas."""

import collections


def test_each_replica_labels_its_series_and_the_driver_does_not(daemon, start_engine):
    python = start_engine(INFERMETER_LABELS="pod=a")
    answers = python("""
        import ray, ray_app
        from ray import serve
        ray.init(num_cpus=4, include_dashboard=False, object_store_memory=100 << 20)
        serve.start(proxy_location="Disabled")
        handle = serve.run(serve.deployment(num_replicas=2)(ray_app.App).bind(), route_prefix=None)
        [response.result() for response in [handle.remote() for _ in range(40)]]
    """)
    calls = collections.Counter(answers)
    assert len(calls) == 2
    parent = python("ray_app.infermeter.Counter('driver', '').inc(); handle.start_subprocess.remote().result()")

    scrape = daemon.scrape()
    for name in ("app_imported_total", "app_calls_total", "infermeter_generated_tokens_total"):
        found = scrape.find(name, pod="a")
        assert {labels.get("ReplicaId"): value for labels, value in found if value} == calls
    assert scrape.find("app_child_total") == [({"pod": "a", "ReplicaId": parent}, 1)]
    assert scrape.find("driver_total") == [({"pod": "a"}, 1)]
    python("serve.shutdown(); ray.shutdown()")
