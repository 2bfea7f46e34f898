#!/usr/bin/env bash
# Counts the requests lost in `kubectl rollout restart` on a test cluster, with
# graceinit and with a preStop sleep. It works in a namespace of its own, which
# it removes, and sends load only to its own Service.
#
# usage: scripts/bench-kubernetes.sh CONTEXT IMAGE [ROLLOUTS]
#   CONTEXT   the kubectl context of the test cluster (1.30 or later)
#   IMAGE     built from scripts/bench/Dockerfile, and within the cluster's reach
set -euo pipefail
if (($# < 2)); then
	sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2
	exit 2
fi
readonly context=$1 image=$2 rollouts=${3:-10} namespace=graceinit-bench-$$
k() { kubectl --context "$context" --namespace "$namespace" "$@"; }

k create namespace "$namespace" >/dev/null
trap 'kubectl --context "$context" delete namespace "$namespace" >/dev/null' EXIT

# deploy NAME REPLICAS COMMAND [MORE_CONTAINER_FIELDS]
deploy() {
	k delete deployment "$1" --ignore-not-found --cascade=foreground >/dev/null
	k apply -f - >/dev/null <<-YAML
		apiVersion: apps/v1
		kind: Deployment
		metadata: {name: $1}
		spec:
		  replicas: $2
		  selector: {matchLabels: {app: $1}}
		  template:
		    metadata: {labels: {app: $1}}
		    spec:
		      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
		      containers:
		        - {name: app, image: "$image", imagePullPolicy: IfNotPresent, command: $3, ${4:-}
		           securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
	YAML
	k rollout status "deployment/$1" --timeout=5m >/dev/null
}

restart() {
	local old
	mapfile -t old < <(k get pods -l app=web -o name)
	sleep 3
	k rollout restart deployment/web
	k rollout status deployment/web --timeout=3m
	k wait --for=delete --timeout=1m "${old[@]}"
	sleep 12 # a slow kube-proxy may still be routing to them
}

# measure LABEL COMMAND MORE_CONTAINER_FIELDS
measure() {
	local run lost new=() kept=()
	deploy web 3 "$2" "$3, readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1},"
	sleep 12
	for ((run = 0; run < rollouts; run++)); do
		# A SYN sent to a dead pod leaves a conntrack entry that would misroute this
		# client's later connections for two minutes, so each rollout has a new client.
		deploy load 1 '[graceinit, sleep, "600"]'
		# The load ends when restart does, and so closes the pipe.
		lost=$({ restart >/dev/null && echo; } | k exec -i deployment/load -- bench load "http://$address/")
		new+=("${lost% *}") kept+=("${lost#* }")
	done
	echo "| $1 | ${new[*]} | ${kept[*]} |"
}

k create service clusterip web --tcp=80:8080 >/dev/null
address=$(k get service web -o jsonpath='{.spec.clusterIP}')
[[ $address != *:* ]] || address="[$address]"

server='-listen, ":8080", -delay, 100ms'
grace='{name: GRACEINIT_GRACE_PERIOD, value: "30"}'
echo "| Set-up | Lost per rollout, new connections | Lost per rollout, keep-alive |"
echo "|---|---|---|"
measure "Exec form, preStop sleep 5" "[server, $server]" 'lifecycle: {preStop: {sleep: {seconds: 5}}}'
measure "Script under graceinit" "[graceinit, start.sh, $server]" "env: [$grace]"
measure "The same, fast, connections only" "[graceinit, start.sh, $server]" \
	"env: [$grace, {name: GRACEINIT_DRAIN, value: fast}, {name: GRACEINIT_DRAIN_WATCH, value: connections}]"
