# NapCat (QQ) -> botweir -> Koishi (the bot), whose model calls go back through botweir.
# The steps are in docs/deploy.md. 使用步骤见 docs/deploy.zh-CN.md。
name: botweir

x-botweir: &botweir
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args: [PIP_INDEX_URL]
  volumes:
    - ./botweir:/data # botweir.yaml, where you can edit it
    - ledger:/data/botweir-data # a volume, since a folder shared from Windows does not suit a database

x-service: &service
  restart: unless-stopped
  environment:
    TZ: ${TZ:-Asia/Shanghai}
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

services:
  # Runs once before the gateway, and gives it a folder that root may have made.
  permissions:
    <<: *botweir
    user: root
    network_mode: none
    entrypoint: [chown, -R, "1000:1000", /data]

  botweir:
    <<: [*botweir, *service]
    command: [--bot, "ws://koishi:5140/onebot"]
    depends_on:
      permissions: { condition: service_completed_successfully }
    ports: ["127.0.0.1:8720:8720"]
    stop_grace_period: 70s # calls in flight get 30 seconds, and so do paced messages after them
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  napcat:
    <<: *service
    image: mlikiowa/napcat-docker:latest
    environment:
      TZ: ${TZ:-Asia/Shanghai}
      NAPCAT_UID: 1000
      NAPCAT_GID: 1000
    ports: ["127.0.0.1:6099:6099"]
    volumes:
      - napcat:/app/napcat/config
      - qq:/app/.config/QQ

  koishi:
    <<: *service
    image: koishijs/koishi:latest
    ports: ["127.0.0.1:5140:5140"]
    volumes:
      - koishi:/koishi

volumes:
  ledger:
  napcat:
  qq:
  koishi:
