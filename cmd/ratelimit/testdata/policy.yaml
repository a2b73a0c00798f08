exempt:
  networks: [192.0.2.0/24]
rules:
  - name: login
    routes: [POST /login]
    limit: 2/h, ban 1h after 2/h
  - name: api
    routes: [/api/]
    by: api_key
    limit: 3/h
    plan_by: user:plan
    plans:
      pro: 100/h
  - name: search
    routes: [/search]
    by: query:q
    limit: 1/h
