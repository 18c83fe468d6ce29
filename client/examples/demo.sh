#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<END
Usage: demo.sh BUILD [SECONDS]

Runs the daemon and the simulated engine from the folder BUILD on a channel of their own, and prints
live figures. Now and then something goes wrong, and it explains a request that was hit. It runs for
SECONDS, or until Ctrl-C if that is 0 or left out. It keeps a history, which goes when it ends.
END
}

refuse() {
    echo "demo.sh: $1; see --help" >&2
    exit 2
}

if [[ ${1:-} == --help ]]; then
    usage
    exit
fi
(($# == 1 || $# == 2)) || refuse 'it takes a folder, and perhaps a number of seconds'
build=$1
[[ -x $build/infermeterd && -x $build/examples/simulated_engine ]] || refuse "\"$build\" holds no build of infermeter"
[[ ${2:-0} =~ ^[0-9]{1,9}$ ]] || refuse "the seconds (DEMO_SECONDS) must be a whole number, not \"$2\""
duration=$((10#${2:-0}))

export INFERMETER_CHANNEL=demo-$$
scratch=$(mktemp -d)
log=$scratch/log
incidents=$scratch/incidents
touch "$log" "$incidents"
daemon=''
engine=''

fetch() { curl --silent --fail --noproxy '*' "$url$1"; }

finish() {
    trap '' INT TERM
    # The engine goes first, and one more request has the daemon clear its segment away.
    [[ -z $engine ]] || { kill "$engine" && wait "$engine" && fetch /readyz; } >/dev/null 2>&1 || true
    [[ -z $daemon ]] || { kill "$daemon" && wait "$daemon"; } 2>/dev/null || true
    rm -rf "$scratch" "/dev/shm/infermeter.$INFERMETER_CHANNEL".*
}
trap finish EXIT
trap 'exit 0' INT TERM

# If the daemon does not start, this has its exit status.
start_daemon() {
    "$build/infermeterd" --slo-ttft 500ms --slo-tpot 15ms --history-size 1G --history-dir "$scratch" \
        --log-level info --log-format text "$@" 2>"$log" &
    daemon=$!
    until url=$(grep -o 'address=[^ ]*' "$log"); do
        if ! kill -0 "$daemon" 2>/dev/null; then
            wait "$daemon"
            return
        fi
        sleep 0.05
    done
    url=http://${url#address=}
}

# The daemon reads INFERMETER_LISTEN itself. If a real one has that port (status 1, where a bad
# setting gives 2), any free port will do.
status=0
start_daemon || status=$?
if ((status == 1)); then
    status=0
    start_daemon --listen 127.0.0.1:0 || status=$?
fi
if ((status)); then
    cat "$log" >&2
    exit "$status"
fi
"$build/examples/simulated_engine" --incidents >"$incidents" &
engine=$!
exec 3<"$incidents"

cat <<END
This engine is simulated: it runs no model, and its figures are made up.
Now and then it has an incident, and infermeter explains a request that was hit.

The dashboard is at $url/ and in another terminal you can try:

    $build/infermeter explain --url $url
    $build/infermeter top --url $url
    curl -s $url/snapshot | jq '.models[0].phases'
    curl -s $url/metrics

Ctrl-C stops the demo.

END

# Of the requests that ended since the incident and had a gap about as long, the one that lost the largest
# share to it. There may be none yet. For 10 s it waits for one whose main delay that was.
find_victim() {
    fetch "/requests?from=$since&limit=1000" | jq -er --arg part "$part" --argjson length "$length" \
        --argjson waited $(($(date +%s) - since)) '
        .requests | map(select(.outcome != "open" and .longest_gap_seconds > 0.8 * $length)) |
        map(select(.cause == $part or $waited >= 10)) |
        max_by((.time_seconds[$part] // 0) / .duration_seconds).id // empty'
}

tell_story() {
    printf '\nOne of the requests that were running:\n\n$ %s\n' "$build/infermeter explain --url $url $1"
    "$build/infermeter" explain --url "$url" "$1" || true
    echo
}

# The engine says what it has done, for how long, and in which part of a request's time that should show.
part=''
follow_incidents() {
    local line victim pattern='^Incident \(([a-z_]+)\): (.* ([0-9.]+) s\.)$'
    # The requests that it hit need a few seconds to end.
    if [[ $part ]] && (($(date +%s) >= since + 4)) && victim=$(find_victim); then
        tell_story "$victim"
        part=''
        rows=0
    fi
    while read -r -u 3 line; do
        [[ $line =~ $pattern ]] || continue
        part=${BASH_REMATCH[1]}
        length=${BASH_REMATCH[3]}
        since=$(date +%s)
        printf '\nIncident: %s\n\n' "${BASH_REMATCH[2]}"
    done
}

row() { printf '%9s %11s %8s %8s %7s %10s %10s %10s\n' "$@"; }
rows=0
for ((second = 0; duration == 0 || second < duration; second++)); do
    sleep 1
    ((rows++ % 20)) || row tokens/s acceptance running waiting 'KV use' 'TTFT p99' 'ITL p99' 'step p50'
    figures=$(fetch /snapshot | jq -r '
        def show($scale; $unit): if . == null then "-" else "\(. * $scale * 10 | round / 10)\($unit)" end;
        .models[0] | [
            (.tokens_per_second // 0 | round), (.acceptance_rate | show(100; "%")),
            (.scheduler.running // "-"), (.scheduler.waiting // "-"), (.scheduler.kv_cache_usage_ratio | show(100; "%")),
            (.requests.time_to_first_token.last_60s.p99_seconds | show(1000; "ms")),
            (.requests.inter_token_latency.last_60s.p99_seconds | show(1000; "ms")),
            (.steps.duration.last_60s.p50_seconds | show(1000; "ms"))
        ] | @tsv')
    # shellcheck disable=SC2086
    row $figures
    follow_incidents
done
