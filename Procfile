web: planpost serve --web-only
worker: planpost worker
