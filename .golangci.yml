version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - intrange
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      # Imports run one way.
      rules:
        sql:
          files: ["${config-path}/sql/**"]
          deny:
            - { pkg: github.com/muster-engine/muster/, desc: sql is the bottom layer }
        runner:
          files: ["${config-path}/runner/*.go"]
          # Package runner knows nothing of audiences, and stays thin.
          allow: [$gostd, github.com/jackc/pgx/v5, github.com/muster-engine/muster/sql]
        bitmapworker:
          files: ["${config-path}/bitmapworker/**", "!$test"]
          deny:
            - { pkg: github.com/muster-engine/muster/runner, desc: handlers do not depend on what calls them }
            - { pkg: github.com/muster-engine/muster/measurements, desc: handlers do not depend on what measures them }
        # The layers of bitmapworker, from the top: handlers, engine, data, storage, base. Each rule applies to a layer and all below it.
        below-handlers:
          files: ["${config-path}/bitmapworker/internal/planner/**", "${config-path}/bitmapworker/internal/exec/**", "${config-path}/bitmapworker/internal/segment/**", "${config-path}/bitmapworker/internal/scan/**", "${config-path}/bitmapworker/internal/sample/**", "${config-path}/bitmapworker/export/**", "${config-path}/bitmapworker/ingest/**", "${config-path}/bitmapworker/internal/setstore/**", "${config-path}/bitmapworker/internal/dictionary/**", "${config-path}/bitmapworker/source/**", "${config-path}/bitmapworker/internal/sqlgen/**", "${config-path}/bitmapworker/clickhouse/**", "${config-path}/bitmapworker/failure/**", "${config-path}/bitmapworker/internal/plan/**", "${config-path}/bitmapworker/internal/bitset/**", "${config-path}/bitmapworker/internal/memory/**", "${config-path}/bitmapworker/internal/sequence/**", "${config-path}/bitmapworker/internal/contact/**", "!$test"]
          deny:
            - { pkg: github.com/muster-engine/muster/bitmapworker/task, desc: only handlers know about tasks }
            - { pkg: github.com/muster-engine/muster/bitmapworker/client, desc: only handlers know about tasks }
            - { pkg: github.com/muster-engine/muster/bitmapworker/list$, desc: only handlers know about tasks }
            - { pkg: github.com/muster-engine/muster/bitmapworker/delivery, desc: only handlers know about tasks }
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/query, desc: only handlers know about tasks }
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/indexer, desc: only handlers know about tasks }
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/publish, desc: only handlers know about tasks }
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/erase, desc: only handlers know about tasks }
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/resolver, desc: only handlers know about tasks }
        below-engine:
          files: ["${config-path}/bitmapworker/internal/segment/**", "${config-path}/bitmapworker/internal/scan/**", "${config-path}/bitmapworker/internal/sample/**", "${config-path}/bitmapworker/export/**", "${config-path}/bitmapworker/ingest/**", "${config-path}/bitmapworker/internal/setstore/**", "${config-path}/bitmapworker/internal/dictionary/**", "${config-path}/bitmapworker/source/**", "${config-path}/bitmapworker/internal/sqlgen/**", "${config-path}/bitmapworker/clickhouse/**", "${config-path}/bitmapworker/failure/**", "${config-path}/bitmapworker/internal/plan/**", "${config-path}/bitmapworker/internal/bitset/**", "${config-path}/bitmapworker/internal/memory/**", "${config-path}/bitmapworker/internal/sequence/**", "${config-path}/bitmapworker/internal/contact/**", "!$test"]
          deny:
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/planner, desc: the engine is a higher layer }
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/exec, desc: the engine is a higher layer }
        below-data:
          files: ["${config-path}/bitmapworker/internal/setstore/**", "${config-path}/bitmapworker/internal/dictionary/**", "${config-path}/bitmapworker/source/**", "${config-path}/bitmapworker/internal/sqlgen/**", "${config-path}/bitmapworker/clickhouse/**", "${config-path}/bitmapworker/failure/**", "${config-path}/bitmapworker/internal/plan/**", "${config-path}/bitmapworker/internal/bitset/**", "${config-path}/bitmapworker/internal/memory/**", "${config-path}/bitmapworker/internal/sequence/**", "${config-path}/bitmapworker/internal/contact/**", "!$test"]
          deny:
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/segment, desc: the data packages are a higher layer }
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/scan, desc: the data packages are a higher layer }
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/sample, desc: the data packages are a higher layer }
            - { pkg: github.com/muster-engine/muster/bitmapworker/export, desc: the data packages are a higher layer }
            - { pkg: github.com/muster-engine/muster/bitmapworker/ingest, desc: the data packages are a higher layer }
        below-storage:
          files: ["${config-path}/bitmapworker/clickhouse/**", "${config-path}/bitmapworker/failure/**", "${config-path}/bitmapworker/internal/plan/**", "${config-path}/bitmapworker/internal/bitset/**", "${config-path}/bitmapworker/internal/memory/**", "${config-path}/bitmapworker/internal/sequence/**", "${config-path}/bitmapworker/internal/contact/**", "!$test"]
          deny:
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/setstore, desc: storage is a higher layer }
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/dictionary, desc: storage is a higher layer }
            - { pkg: github.com/muster-engine/muster/bitmapworker/source, desc: storage is a higher layer }
            - { pkg: github.com/muster-engine/muster/bitmapworker/internal/sqlgen, desc: storage is a higher layer }
        http:
          files: ["${config-path}/runner/internal/httpapi/**", "${config-path}/runner/internal/changefeed/**", "!$test"]
          deny:
            - { pkg: github.com/muster-engine/muster/bitmapworker/delivery, desc: the HTTP API does not link Kafka and S3 }
            - { pkg: github.com/muster-engine/muster/runner/server, desc: server wires the HTTP API }
        product:
          files: ["${config-path}/runner/**", "${config-path}/bitmapworker/**", "!$test"]
          deny:
            - { pkg: github.com/muster-engine/muster/tests, desc: the binary holds no test code }
    errcheck:
      exclude-functions:
        - (github.com/jackc/pgx/v5.Tx).Rollback
        - (*github.com/google/renameio/v2.PendingFile).Cleanup
    gocritic:
      disabled-checks: [argOrder, ifElseChain, singleCaseSwitch]
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/muster-engine/muster]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
