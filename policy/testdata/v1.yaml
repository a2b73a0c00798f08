# Every field of version 1. Each later release must read this file, with the same
# meaning: do not edit it. trusted_header, which excludes trusted_hops, is in
# v1-header.yaml.
version: 1
trusted_proxies: [10.0.0.0/8, "fd00::1", unix]
trusted_hops: 2
ipv6_prefix: 56
headers: ietf
exempt:
  networks: [198.51.100.0/24]
  routes: [GET /health]
rules:
  - name: api
    limit: 100/s, 1000/h
    exempt:
      routes: [/static/]
  - name: login
    routes: [POST /login]
    by: ip
    limit: [2/min fixed, ban 1h after 2/min]
    count_only: [401, 422-423, 5xx]
    on_outage: closed
  - name: plan
    routes: [/v1/]
    by:
      first: [user, "user:org", api_key, "api_key:X-Token", bearer]
    on_missing_key: refuse
    on_outage: local
    limit: 10/s burst 20
    plan_by: user:plan
    plans:
      pro: [50/s gcra 99, 10000/month calendar Europe/Paris]
      staff: unlimited
  - &export
    name: export
    routes: ["GET /export/{id}"]
    by: [route, "header:X-Org"]
    cost: 5
    limit: 50/h log, 2 concurrent lease 10s
    on_missing_key: address
    on_outage: open
  - <<: *export
    name: trial
    by: ["cookie:sid", {digest: "query:token"}, global]
    limit: 5/s queue 10
    on_missing_key: skip
    shadow: true
