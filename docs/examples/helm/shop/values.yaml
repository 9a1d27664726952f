dbHost: db-1
dbPassword: hunter2
