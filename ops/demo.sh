#!/bin/bash
# The body of //ops:demo: Redis under mvx with two followers, a load and Prometheus, on loopback.
set -euo pipefail

refuse() {
  echo "demo: $1" >&2
  exit 1
}

first_port=17410
case $#:${1:-} in
  0:) ;;
  2:--first-port) first_port=$2 ;;
  1:--first-port=*) first_port=${1#*=} ;;
  *) refuse "usage: ./bazelw run //ops:demo -- [--first-port N]. It uses seven ports from N on." ;;
esac
if ! [[ $first_port =~ ^[1-9][0-9]{0,4}$ ]] || ((first_port > 65529)); then
  refuse "--first-port needs a number from 1 to 65529."
fi
for program in redis-server redis-cli prometheus; do
  command -v $program >/dev/null ||
    refuse "$program is missing. Run: tools/install_packages tools/packages/demo.txt"
done

address() { echo "127.0.0.1:$((first_port + $1))"; }
redis_port=$first_port
leader_page=$(address 1)
followers=("$(address 2)" "$(address 3)")
follower_pages=("$(address 4)" "$(address 5)")
prometheus=$(address 6)

folder=$(mktemp -d -t mvx-demo.XXXXXX)
declare -A pids

# The leader goes first, so that it does not lose its followers.
finish() {
  trap '' INT TERM HUP
  for name in load leader prometheus follower0 follower1; do
    [[ -v pids[$name] ]] || continue
    pkill -CONT -P "${pids[$name]}" || true
    kill "${pids[$name]}" 2>/dev/null || true
    wait "${pids[$name]}" 2>/dev/null || true
  done
  rm -rf "$folder"
}
trap finish EXIT
trap 'exit 0' INT TERM HUP

# usage: start NAME READY_TEXT COMMAND...
# Each has a session of its own, so that Ctrl-C reaches only this script.
start() {
  local log=$folder/$1.log
  : >"$log"
  setsid "${@:3}" </dev/null &>"$log" &
  pids[$1]=$!
  until [[ -z $2 ]] || grep -qF "$2" "$log"; do
    kill -0 "${pids[$1]}" 2>/dev/null ||
      refuse "$1 did not start. If its port is taken, use --first-port."$'\n'"$(tail "$log")"
    sleep 0.05
  done
}

ops/mvxctl certs --dir "$folder/certs" 127.0.0.1 >/dev/null
for i in 0 1; do
  start follower$i "listening on" follower/mvx-follower --listen "${followers[i]}" \
    --credentials "$folder/certs/127.0.0.1" --cache "$folder/cache" \
    --metrics-listen "${follower_pages[i]}"
done
start leader "Ready to accept" leader/mvx-leader --followers "${followers[*]}" \
  --credentials "$folder/certs/leader" --metrics-listen "$leader_page" \
  --on-divergence alert --min-followers 1 --follower-timeout 5m \
  redis-server --bind 127.0.0.1 --port "$redis_port" --save "" --dir "$folder"

cp ops/monitoring/alerts.yml "$folder"
sed -E -e '/^ +- "127/d; s/_interval: 5s/_interval: 1s/' \
  -e "/mvx-leader/,/targets:/s/targets:/& ['$leader_page']/" \
  -e "/mvx-follower/,/targets:/s/targets:/& ['${follower_pages[0]}', '${follower_pages[1]}']/" \
  ops/monitoring/prometheus.yml >"$folder/prometheus.yml"
start prometheus "Server is ready" prometheus --config.file "$folder/prometheus.yml" \
  --storage.tsdb.path "$folder/data" --web.listen-address "$prometheus"
start load "" redis-cli -p "$redis_port" -r -1 -i 0.002 set key value

cat <<END
Redis runs under mvx with two followers and a load.

  Redis       redis-cli -p $redis_port
  Leader      http://$leader_page/
  Followers   http://${follower_pages[0]}/ http://${follower_pages[1]}/
  Prometheus  http://$prometheus/
  Logs        $folder

To see lag:      pkill -STOP -P ${pids[follower0]}; sleep 5; pkill -CONT -P ${pids[follower0]}
To see a loss:   kill -INT ${pids[follower0]}
Ctrl-C ends the demo.
END
wait "${pids[leader]}" || refuse "the leader ended with status $?."$'\n'"$(tail "$folder/leader.log")"
