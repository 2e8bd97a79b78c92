openapi: 3.1.0
info:
  title: synedrix-agent-runtime
  version: "1"
  description: >-
    Runs governed LangGraph.js agents. A refusal is an RFC 9457 problem with a `code`, and changes nothing.

    Request bodies are shown in their clean form. The forms that n8n sends, such as lists and numbers as text, are taken
    too.
  license: { name: MIT, identifier: MIT }
servers:
  - { url: http://127.0.0.1:8765 }
security:
  - key: []
paths:
  /v1/invocations:
    post:
      operationId: invoke
      summary: Start a run, or join the one that the same request started
      description: Waits up to 60 seconds, and returns at once on a pause. A hang-up does not stop the run.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Invocation"
      parameters:
        - schema: { type: string }
          in: header
          name: prefer
          description: "`wait=N` seconds, at most 290, or `respond-async`."
        - schema: { type: string }
          in: header
          name: traceparent
          description: A W3C trace to continue.
      responses:
        "200":
          description: The run has ended, in whatever status.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Envelope"
        "202":
          description: The run is queued, running or awaiting approval. `Location` is where to read it.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Envelope"
        default:
          $ref: "#/components/responses/Refusal"
    get:
      operationId: listInvocations
      summary: List runs, newest first
      parameters:
        - schema: { default: 50, type: integer, minimum: 1, maximum: 200 }
          in: query
          name: limit
        - schema: { type: string }
          in: query
          name: cursor
          description: The `next_cursor` of the page before.
        - schema:
            type: string
            enum: [ queued, running, awaiting_approval, succeeded, failed, cancelled ]
          in: query
          name: status
        - schema: { type: string }
          in: query
          name: agent_id
        - schema: { type: string }
          in: query
          name: correlation_id
        - schema: { type: string }
          in: query
          name: subject_id
        - schema: { type: string }
          in: query
          name: thread_id
        - schema: { type: string }
          in: query
          name: from
          description: From this ISO time on. A date is its midnight in UTC.
        - schema: { type: string }
          in: query
          name: to
          description: Up to this ISO time, which is left out. A date is its midnight in UTC.
      responses:
        "200":
          description: A page of envelopes.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      $ref: "#/components/schemas/Envelope"
                  next_cursor:
                    type: [ string, "null" ]
                  warnings:
                    description: It is there only if there are any.
                    type: array
                    items: { type: string }
                required: [ items, next_cursor ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}:
    get:
      operationId: getInvocation
      summary: Read a run's envelope
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
        - schema: { type: string }
          in: header
          name: prefer
          description: "`wait=N` seconds, at most 290, or `respond-async`."
      responses:
        "200":
          description: The envelope, whether or not the run has ended.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Envelope"
        default:
          $ref: "#/components/responses/Refusal"
    delete:
      operationId: eraseInvocation
      summary: Erase a run, with its forks and memories
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: What was erased.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Erasure"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/cancel:
    post:
      operationId: cancel
      summary: Stop a run and close its approvals
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: The envelope. A run that had already ended is unchanged.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Envelope"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/events:
    get:
      operationId: listEvents
      summary: Read a run's log, or follow it live
      description: "With `Accept: text/event-stream` it is live, has `seq` as each event's id, and ends with the run."
      parameters:
        - schema: { default: 1000, type: integer, minimum: 1, maximum: 10000 }
          in: query
          name: limit
        - schema: { type: string }
          in: query
          name: cursor
          description: The `next_cursor` of the page before.
        - schema: { type: string }
          in: query
          name: stream
          description: "For the live stream: a comma list of `values`, `updates` and `tokens`."
        - schema: { type: string }
          in: path
          name: id
          required: true
        - schema: { type: string }
          in: header
          name: last-event-id
      responses:
        "200":
          description: A page of events, oldest first, or the live stream.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      $ref: "#/components/schemas/Event"
                  next_cursor:
                    type: [ string, "null" ]
                  warnings:
                    description: It is there only if there are any.
                    type: array
                    items: { type: string }
                required: [ items, next_cursor ]
                additionalProperties: false
            text/event-stream:
              schema: { type: string }
        "204":
          description: The run has ended, and the stream has nothing after `Last-Event-ID`.
        default:
          $ref: "#/components/responses/Refusal"
  /v1/usage:
    get:
      operationId: listUsage
      summary: Sum model calls, tokens and cost by agent, model or day
      parameters:
        - schema: { default: 1000, type: integer, minimum: 1, maximum: 10000 }
          in: query
          name: limit
        - schema: { type: string }
          in: query
          name: cursor
          description: The `next_cursor` of the page before.
        - schema: { type: string }
          in: query
          name: from
          description: From this ISO time on. A date is its midnight in UTC.
        - schema: { type: string }
          in: query
          name: to
          description: Up to this ISO time, which is left out. A date is its midnight in UTC.
        - schema:
            default: agent_id
            type: string
            enum: [ agent_id, model, day ]
          in: query
          name: group_by
      responses:
        "200":
          description: One item for each value of the group.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      $ref: "#/components/schemas/Usage"
                  next_cursor:
                    type: [ string, "null" ]
                  warnings:
                    description: It is there only if there are any.
                    type: array
                    items: { type: string }
                required: [ items, next_cursor ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /v1/actions:
    get:
      operationId: listActions
      summary: List actions across runs, newest first
      parameters:
        - schema: { default: 50, type: integer, minimum: 1, maximum: 200 }
          in: query
          name: limit
        - schema: { type: string }
          in: query
          name: cursor
          description: The `next_cursor` of the page before.
        - schema: { type: string }
          in: query
          name: tool
        - schema:
            type: string
            enum: [ pending, succeeded, failed, rejected, unknown ]
          in: query
          name: status
        - schema: { type: string }
          in: query
          name: agent_id
        - schema: { type: string }
          in: query
          name: subject_id
        - schema: { type: string }
          in: query
          name: from
          description: From this ISO time on. A date is its midnight in UTC.
        - schema: { type: string }
          in: query
          name: to
          description: Up to this ISO time, which is left out. A date is its midnight in UTC.
      responses:
        "200":
          description: A page of actions.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      $ref: "#/components/schemas/Action"
                  next_cursor:
                    type: [ string, "null" ]
                  warnings:
                    description: It is there only if there are any.
                    type: array
                    items: { type: string }
                required: [ items, next_cursor ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /v1/budgets:
    get:
      operationId: listBudgets
      summary: List the registry's budgets, with what this tenant has spent of each
      parameters:
        - schema: { default: 200, type: integer, minimum: 1, maximum: 1000 }
          in: query
          name: limit
        - schema: { type: string }
          in: query
          name: cursor
          description: The `next_cursor` of the page before.
      responses:
        "200":
          description: A page of budgets, by name.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      $ref: "#/components/schemas/Budget"
                  next_cursor:
                    type: [ string, "null" ]
                  warnings:
                    description: It is there only if there are any.
                    type: array
                    items: { type: string }
                required: [ items, next_cursor ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/checkpoints:
    get:
      operationId: listCheckpoints
      summary: List a run's checkpoints, newest first
      parameters:
        - schema: { default: 200, type: integer, minimum: 1, maximum: 10000 }
          in: query
          name: limit
        - schema: { type: string }
          in: query
          name: cursor
          description: The `next_cursor` of the page before.
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: A page of checkpoints.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      $ref: "#/components/schemas/Checkpoint"
                  next_cursor:
                    type: [ string, "null" ]
                  warnings:
                    description: It is there only if there are any.
                    type: array
                    items: { type: string }
                required: [ items, next_cursor ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/tool-calls:
    get:
      operationId: listToolCalls
      summary: List a run's tool calls, refused ones too
      parameters:
        - schema: { default: 200, type: integer, minimum: 1, maximum: 10000 }
          in: query
          name: limit
        - schema: { type: string }
          in: query
          name: cursor
          description: The `next_cursor` of the page before.
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: A page of tool calls.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      $ref: "#/components/schemas/ToolCall"
                  next_cursor:
                    type: [ string, "null" ]
                  warnings:
                    description: It is there only if there are any.
                    type: array
                    items: { type: string }
                required: [ items, next_cursor ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/model-calls:
    get:
      operationId: listModelCalls
      summary: List a run's model calls
      parameters:
        - schema: { default: 200, type: integer, minimum: 1, maximum: 10000 }
          in: query
          name: limit
        - schema: { type: string }
          in: query
          name: cursor
          description: The `next_cursor` of the page before.
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: A page of model calls.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      $ref: "#/components/schemas/ModelCall"
                  next_cursor:
                    type: [ string, "null" ]
                  warnings:
                    description: It is there only if there are any.
                    type: array
                    items: { type: string }
                required: [ items, next_cursor ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/deliveries:
    get:
      operationId: listRunDeliveries
      summary: List a run's webhooks and their attempts
      parameters:
        - schema: { default: 200, type: integer, minimum: 1, maximum: 10000 }
          in: query
          name: limit
        - schema: { type: string }
          in: query
          name: cursor
          description: The `next_cursor` of the page before.
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: A page of deliveries.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      $ref: "#/components/schemas/Delivery"
                  next_cursor:
                    type: [ string, "null" ]
                  warnings:
                    description: It is there only if there are any.
                    type: array
                    items: { type: string }
                required: [ items, next_cursor ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/checkpoints/{item_id}:
    get:
      operationId: getCheckpoint
      summary: Read a checkpoint with its state
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
        - schema: { type: string }
          in: path
          name: item_id
          required: true
      responses:
        "200":
          description: The checkpoint in full.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/CheckpointDetail"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/tool-calls/{item_id}:
    get:
      operationId: getToolCall
      summary: Read a tool call with what the model knew
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
        - schema: { type: string }
          in: path
          name: item_id
          required: true
      responses:
        "200":
          description: The tool call in full.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ToolCallDetail"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/model-calls/{item_id}:
    get:
      operationId: getModelCall
      summary: Read a model call as it went on the wire
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
        - schema: { type: string }
          in: path
          name: item_id
          required: true
      responses:
        "200":
          description: The model call in full.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ModelCallDetail"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/attachments/{item_id}:
    get:
      operationId: getAttachment
      summary: Read an attachment with its bytes
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
        - schema: { type: string }
          in: path
          name: item_id
          required: true
      responses:
        "200":
          description: The attachment in full.
          content:
            application/json:
              schema:
                type: object
                properties:
                  id:
                    {
                      type: string,
                      format: uuid,
                      pattern: "^([0-9a-fA-F]{8}-[0-9a-fA-F]{4}-[1-8][0-9a-fA-F]{3}-[89abAB][0-9a-fA-F]{3}-[0-9a-fA-F]{12}|00000000-0000-0000\
                        -0000-000000000000|ffffffff-ffff-ffff-ffff-ffffffffffff)$"
                    }
                  media_type:
                    type: string
                    enum: [ image/png, image/jpeg, image/webp, image/gif, application/pdf ]
                  name: { type: string }
                  bytes: { type: integer }
                  sha256: { type: string }
                  pages:
                    description: For a PDF whose pages could be counted.
                    type: integer
                  data:
                    type: string
                    description: In base64.
                required: [ id, media_type, bytes, sha256, data ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/deliveries/{delivery_id}/retry:
    post:
      operationId: retryDelivery
      summary: Send a webhook again, under the same id
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
        - schema: { type: string }
          in: path
          name: delivery_id
          required: true
      responses:
        "202":
          description: The delivery, which is pending again.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Delivery"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/audit:
    get:
      operationId: checkAudit
      summary: Recompute a run's hash chain
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Whether it holds, and if not where it breaks.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Audit"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/invocations/{id}/audit/export:
    get:
      operationId: exportAudit
      summary: Export a run's chain, to check it elsewhere
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Each event with its digest and hash.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/AuditExport"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/stops:
    post:
      operationId: createStop
      summary: Stop a tool, an agent or the whole tenant
      description: Once this is answered, no matching action starts on any replica. Runs wait until it is lifted.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/StopRequest"
      responses:
        "201":
          description: The stop, which is now in force.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Stop"
        default:
          $ref: "#/components/responses/Refusal"
    get:
      operationId: listStops
      summary: List the stops in force, newest first
      parameters:
        - schema: { default: 200, type: integer, minimum: 1, maximum: 1000 }
          in: query
          name: limit
        - schema: { type: string }
          in: query
          name: cursor
          description: The `next_cursor` of the page before.
        - schema: { type: string }
          in: query
          name: include_lifted
      responses:
        "200":
          description: A page of stops.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      $ref: "#/components/schemas/Stop"
                  next_cursor:
                    type: [ string, "null" ]
                  warnings:
                    description: It is there only if there are any.
                    type: array
                    items: { type: string }
                required: [ items, next_cursor ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /v1/stops/{id}:
    delete:
      operationId: liftStop
      summary: Lift a stop, so that the runs that wait for it go on
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: The stop. One that had already been lifted is unchanged.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Stop"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/approvals:
    get:
      operationId: listApprovals
      summary: List approvals
      parameters:
        - schema: { default: 50, type: integer, minimum: 1, maximum: 200 }
          in: query
          name: limit
        - schema: { type: string }
          in: query
          name: cursor
          description: The `next_cursor` of the page before.
        - schema:
            type: string
            enum: [ pending, approved, rejected, edited, resolved, expired, cancelled ]
          in: query
          name: status
        - schema: { type: string }
          in: query
          name: agent_id
          description: The agent that asks, which may be a sub-agent.
        - schema: { type: string }
          in: query
          name: tool
        - schema: { type: string }
          in: query
          name: from
          description: From this ISO time on. A date is its midnight in UTC.
        - schema: { type: string }
          in: query
          name: to
          description: Up to this ISO time, which is left out. A date is its midnight in UTC.
        - schema: { type: string }
          in: query
          name: mine
          description: Only those that the caller can decide, and has not voted on.
        - schema:
            default: newest
            type: string
            enum: [ newest, oldest ]
          in: query
          name: order
      responses:
        "200":
          description: A page of approvals.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      $ref: "#/components/schemas/Approval"
                  next_cursor:
                    type: [ string, "null" ]
                  warnings:
                    description: It is there only if there are any.
                    type: array
                    items: { type: string }
                  total:
                    type: integer
                    description: How many fit the filters, on all pages. Counting stops at 10,000.
                required: [ items, next_cursor, total ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /v1/approvals/{id}:
    get:
      operationId: getApproval
      summary: Read an approval with the conversation that led to it
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: The approval, with what the model was sent and answered.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApprovalDetail"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/approvals/{id}/decision:
    post:
      operationId: decide
      summary: Decide an approval
      description: Answers as an invocation does. The run goes on once none of its approvals is pending.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Decision"
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
        - schema: { type: string }
          in: header
          name: prefer
          description: "`wait=N` seconds, at most 290, or `respond-async`."
      responses:
        "200":
          description: The run has ended, in whatever status.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Envelope"
        "202":
          description: The run is queued, running or awaiting approval. `Location` is where to read it.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Envelope"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/agents:
    get:
      operationId: listAgents
      summary: List the registry's agents
      parameters:
        - schema: { default: 200, type: integer, minimum: 1, maximum: 1000 }
          in: query
          name: limit
        - schema: { type: string }
          in: query
          name: cursor
          description: The `next_cursor` of the page before.
      responses:
        "200":
          description: A page of agents, by id.
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      $ref: "#/components/schemas/Agent"
                  next_cursor:
                    type: [ string, "null" ]
                  warnings:
                    description: It is there only if there are any.
                    type: array
                    items: { type: string }
                required: [ items, next_cursor ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /v1/agents/{id}:
    get:
      operationId: getAgent
      summary: Read an agent's definition and topology
      parameters:
        - schema: { type: string }
          in: query
          name: version
          description: An envelope's `source.version`.
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: The definition, without secrets.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/AgentDetail"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/subjects/{id}:
    delete:
      operationId: eraseSubject
      summary: Erase a subject's runs, threads, forks and memories
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: What was erased.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Erasure"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/threads/{id}:
    delete:
      operationId: eraseThread
      summary: Erase a thread, with its forks and memories
      parameters:
        - schema: { type: string }
          in: path
          name: id
          required: true
      responses:
        "200":
          description: What was erased.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Erasure"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/callbacks/{token}:
    post:
      operationId: callBack
      summary: Send a tool call's result to its Callback-Url
      description: "The address is the credential. Send it again after a 5xx or no answer: a repeat is harmless."
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Callback"
      parameters:
        - schema: { type: string }
          in: path
          name: token
          required: true
      security: []
      responses:
        "200":
          description: It is stored, and is the call's result.
          content:
            application/json:
              schema:
                type: object
                properties:
                  status:
                    type: string
                    enum: [ received ]
                  warnings:
                    type: array
                    items: { type: string }
                required: [ status, warnings ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /healthz:
    get:
      operationId: health
      summary: Whether the process is alive
      security: []
      responses:
        "200":
          description: It is alive, even if its database is down.
          content:
            application/json:
              schema:
                type: object
                properties:
                  status:
                    type: string
                    enum: [ ok ]
                required: [ status ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /readyz:
    get:
      operationId: readiness
      summary: Whether it can take work
      security: []
      responses:
        "200":
          description: It reaches its database and is not shutting down.
          content:
            application/json:
              schema:
                type: object
                properties:
                  status:
                    type: string
                    enum: [ ok ]
                required: [ status ]
                additionalProperties: false
        default:
          $ref: "#/components/responses/Refusal"
  /.well-known/jwks.json:
    get:
      operationId: publicKeys
      summary: The public keys that verify receipts
      security: []
      responses:
        "200":
          description: A JSON Web Key Set, with retired keys too. It is empty if nothing is signed.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/KeySet"
        default:
          $ref: "#/components/responses/Refusal"
  /v1/whoami:
    get:
      operationId: whoami
      summary: The name, tenant and roles of the key or the person
      responses:
        "200":
          description: The caller. `key` is null where there is no authentication.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Identity"
        default:
          $ref: "#/components/responses/Refusal"
  /metrics:
    get:
      operationId: metrics
      summary: This replica's metrics, for Prometheus
      responses:
        "200":
          description: Prometheus text.
          content:
            text/plain:
              schema: { type: string }
        default:
          $ref: "#/components/responses/Refusal"
  /openapi.yaml:
    get:
      operationId: openapi
      summary: This document
      responses:
        "200":
          description: OpenAPI 3.1.
          content:
            application/yaml:
              schema: { type: string }
        default:
          $ref: "#/components/responses/Refusal"
components:
  securitySchemes:
    key: { type: http, scheme: bearer }
  responses:
    Refusal:
      description: A refusal. It is `application/json` unless `Accept` names `application/problem+json`.
      headers:
        Retry-After:
          description: "With 429 and 503: the seconds to wait."
          schema: { type: integer }
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Problem"
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
  schemas:
    Action:
      type: object
      properties:
        invocation_id: { type: string }
        call_id: { type: string }
        agent_id:
          type: string
          description: The agent that made the call, which may be a sub-agent.
        subject_id:
          type: [ string, "null" ]
        tool: { type: string }
        arguments:
          type: [ object, "null" ]
          additionalProperties: true
          description: "As run: a reviewer's edit replaces the model's."
        status:
          type: string
          enum: [ pending, succeeded, failed, rejected, unknown ]
        approved_by:
          type: array
          items: { type: string }
          description: The reviewer, or else the key, of each approval that granted it.
        requested_at: { type: string, format: date-time }
        unreadable:
          description: Its run cannot be read, so `arguments` and `approved_by` are empty.
          type: boolean
          const: true
      required: [ invocation_id, call_id, agent_id, subject_id, tool, arguments, status, approved_by, requested_at ]
      additionalProperties: false
    Agent:
      type: object
      properties:
        agent_id: { type: string }
        version: { type: string }
        description: { type: string }
        execution_pattern:
          type: string
          enum: [ iterative, reflect-and-revise, consensus, hierarchical ]
        tools:
          type: array
          items: { type: string }
          description: Every tool that it or a sub-agent could call.
      required: [ agent_id, version, description, execution_pattern, tools ]
      additionalProperties: false
    AgentDetail:
      type: object
      properties:
        agent_id: { type: string }
        version: { type: string }
        description: { type: string }
        execution_pattern:
          type: string
          enum: [ iterative, reflect-and-revise, consensus, hierarchical ]
        tools:
          type: array
          items: { type: string }
          description: Every tool that it or a sub-agent could call.
        definition: { type: object, additionalProperties: true }
        sub_agents: { type: object, additionalProperties: true }
        gates:
          type: array
          items:
            type: object
            properties:
              tool: { type: string }
              effect:
                type: string
                enum: [ read, idempotent, unsafe ]
              approval: {}
              untrusted: { type: boolean }
              rules:
                type: array
                items: { type: object, additionalProperties: true }
              preview: { type: string }
              available: { type: boolean }
            required: [ tool, effect, approval, untrusted ]
            additionalProperties: false
        topology:
          description: Mermaid. Null for a graph file that this replica no longer has.
          type: [ string, "null" ]
        graph:
          type: [ object, "null" ]
          properties:
            nodes:
              type: array
              items: { type: string }
            edges:
              type: array
              items:
                type: object
                properties:
                  source: { type: string }
                  target: { type: string }
                  conditional: { type: boolean }
                required: [ source, target, conditional ]
                additionalProperties: false
          required: [ nodes, edges ]
          additionalProperties: false
      required: [ agent_id, version, description, execution_pattern, tools, definition, sub_agents, gates, topology, graph ]
      additionalProperties: false
    Approval:
      type: object
      properties:
        approval_id: { type: string }
        tenant: { type: string }
        invocation_id: { type: string }
        correlation_id: { type: string }
        causation_id:
          type: [ string, "null" ]
        agent_id:
          type: string
          description: The agent that asks, which may be a sub-agent.
        kind:
          type: string
          enum: [ tool_call, unknown_outcome, node, output, input, possible_repeat, after_crash, unreadable ]
        call_id:
          type: [ string, "null" ]
        tool:
          type: [ string, "null" ]
        arguments:
          type: [ object, "null" ]
          additionalProperties: true
        fixed_arguments:
          type: [ object, "null" ]
          additionalProperties: true
          description: What the registry's `fixed_args` add to the call.
        node:
          type: [ string, "null" ]
        value:
          description: For `output` the answer, and for `input` what the graph gave to `interrupt()`.
        digest: { type: string }
        reason: { type: string }
        reasons:
          description: The parts of `reason`, each with a code.
          type: array
          items:
            type: object
            properties:
              code: { type: string }
              message: { type: string }
            required: [ code, message ]
            additionalProperties: false
        tool_description: { type: string }
        earlier:
          description: "For `possible_repeat`: the calls that this one may be."
          type: array
          items:
            type: object
            properties:
              call_id: { type: string }
              tool: { type: string }
              arguments:
                type: [ object, "null" ]
                additionalProperties: true
              status:
                type: string
                enum: [ pending, succeeded, failed, rejected, unknown ]
            required: [ call_id, tool, arguments, status ]
            additionalProperties: false
        preview:
          description: What the tool's preview gave. It is null if the preview failed.
        unvouched:
          description: The values in the call that nobody vouched for.
          type: array
          items:
            type: object
            properties:
              argument: { type: string }
              value: {}
              first_seen:
                description: A result's `call_id`, `untrusted_input`, `input`, or null if the model made it up.
                type: [ string, "null" ]
              passage:
                description: The text around the value, where it was first seen.
                type: [ string, "null" ]
            required: [ argument, value, first_seen, passage ]
            additionalProperties: false
        warnings:
          type: array
          items: { type: string }
        escalation_path:
          type: [ string, "null" ]
        requested_by:
          type: [ string, "null" ]
        subject_id:
          type: [ string, "null" ]
        metadata: { type: object, additionalProperties: true }
        needs:
          type: array
          items:
            type: object
            properties:
              approvers: { type: string }
              group:
                type: [ string, "null" ]
              quorum: { type: integer }
            required: [ approvers, group, quorum ]
            additionalProperties: false
          description: It is granted once the voters can be shared out so that each of these is met.
        votes:
          type: array
          items:
            type: object
            properties:
              person:
                description: Null only where there is no authentication and no reviewer was named.
                type: [ string, "null" ]
              groups:
                type: array
                items: { type: string }
              decision:
                type: string
                enum: [ approve, reject, edit, resolve ]
              comment:
                type: [ string, "null" ]
              time: { type: string, format: date-time }
            required: [ person, groups, decision, comment, time ]
            additionalProperties: false
        escalations:
          type: array
          items:
            type: object
            properties:
              approvers:
                type: string
                description: The need that `to` can meet too, once it has escalated.
              to:
                type: object
                properties:
                  approvers: { type: string }
                  group:
                    type: [ string, "null" ]
                  quorum: { type: integer }
                required: [ approvers, group, quorum ]
                additionalProperties: false
              at: { type: string, format: date-time }
              escalated: { type: boolean }
            required: [ approvers, to, at, escalated ]
            additionalProperties: false
        edited_from:
          description: What was first asked, where an edit has replaced `arguments` or `value` and left the approval pending.
        status:
          type: string
          enum: [ pending, approved, rejected, edited, resolved, expired, cancelled ]
        requested_at: { type: string, format: date-time }
        expires_at:
          type: [ string, "null" ]
          format: date-time
        closed_at:
          type: [ string, "null" ]
          format: date-time
        decision:
          anyOf:
            - type: string
              enum: [ approve, reject, edit, resolve ]
            - { type: "null" }
        decided_by:
          description: The name of the key, or of the signed-in person, that decided last.
          type: [ string, "null" ]
        reviewer:
          type: [ string, "null" ]
        comment:
          type: [ string, "null" ]
        decided_arguments:
          type: [ object, "null" ]
          additionalProperties: true
        decided_value: {}
      required:
        [
          approval_id,
          tenant,
          invocation_id,
          correlation_id,
          causation_id,
          agent_id,
          kind,
          call_id,
          tool,
          arguments,
          fixed_arguments,
          node,
          value,
          digest,
          reason,
          escalation_path,
          requested_by,
          subject_id,
          metadata,
          needs,
          votes,
          status,
          requested_at,
          expires_at,
          closed_at,
          decision,
          decided_by,
          reviewer,
          comment,
          decided_arguments,
          decided_value
        ]
      additionalProperties: false
    ApprovalDetail:
      type: object
      properties:
        approval_id: { type: string }
        tenant: { type: string }
        invocation_id: { type: string }
        correlation_id: { type: string }
        causation_id:
          type: [ string, "null" ]
        agent_id:
          type: string
          description: The agent that asks, which may be a sub-agent.
        kind:
          type: string
          enum: [ tool_call, unknown_outcome, node, output, input, possible_repeat, after_crash, unreadable ]
        call_id:
          type: [ string, "null" ]
        tool:
          type: [ string, "null" ]
        arguments:
          type: [ object, "null" ]
          additionalProperties: true
        fixed_arguments:
          type: [ object, "null" ]
          additionalProperties: true
          description: What the registry's `fixed_args` add to the call.
        node:
          type: [ string, "null" ]
        value:
          description: For `output` the answer, and for `input` what the graph gave to `interrupt()`.
        digest: { type: string }
        reason: { type: string }
        reasons:
          description: The parts of `reason`, each with a code.
          type: array
          items:
            type: object
            properties:
              code: { type: string }
              message: { type: string }
            required: [ code, message ]
            additionalProperties: false
        tool_description: { type: string }
        earlier:
          description: "For `possible_repeat`: the calls that this one may be."
          type: array
          items:
            type: object
            properties:
              call_id: { type: string }
              tool: { type: string }
              arguments:
                type: [ object, "null" ]
                additionalProperties: true
              status:
                type: string
                enum: [ pending, succeeded, failed, rejected, unknown ]
            required: [ call_id, tool, arguments, status ]
            additionalProperties: false
        preview:
          description: What the tool's preview gave. It is null if the preview failed.
        unvouched:
          description: The values in the call that nobody vouched for.
          type: array
          items:
            type: object
            properties:
              argument: { type: string }
              value: {}
              first_seen:
                description: A result's `call_id`, `untrusted_input`, `input`, or null if the model made it up.
                type: [ string, "null" ]
              passage:
                description: The text around the value, where it was first seen.
                type: [ string, "null" ]
            required: [ argument, value, first_seen, passage ]
            additionalProperties: false
        warnings:
          type: array
          items: { type: string }
        escalation_path:
          type: [ string, "null" ]
        requested_by:
          type: [ string, "null" ]
        subject_id:
          type: [ string, "null" ]
        metadata: { type: object, additionalProperties: true }
        needs:
          type: array
          items:
            type: object
            properties:
              approvers: { type: string }
              group:
                type: [ string, "null" ]
              quorum: { type: integer }
            required: [ approvers, group, quorum ]
            additionalProperties: false
          description: It is granted once the voters can be shared out so that each of these is met.
        votes:
          type: array
          items:
            type: object
            properties:
              person:
                description: Null only where there is no authentication and no reviewer was named.
                type: [ string, "null" ]
              groups:
                type: array
                items: { type: string }
              decision:
                type: string
                enum: [ approve, reject, edit, resolve ]
              comment:
                type: [ string, "null" ]
              time: { type: string, format: date-time }
            required: [ person, groups, decision, comment, time ]
            additionalProperties: false
        escalations:
          type: array
          items:
            type: object
            properties:
              approvers:
                type: string
                description: The need that `to` can meet too, once it has escalated.
              to:
                type: object
                properties:
                  approvers: { type: string }
                  group:
                    type: [ string, "null" ]
                  quorum: { type: integer }
                required: [ approvers, group, quorum ]
                additionalProperties: false
              at: { type: string, format: date-time }
              escalated: { type: boolean }
            required: [ approvers, to, at, escalated ]
            additionalProperties: false
        edited_from:
          description: What was first asked, where an edit has replaced `arguments` or `value` and left the approval pending.
        status:
          type: string
          enum: [ pending, approved, rejected, edited, resolved, expired, cancelled ]
        requested_at: { type: string, format: date-time }
        expires_at:
          type: [ string, "null" ]
          format: date-time
        closed_at:
          type: [ string, "null" ]
          format: date-time
        decision:
          anyOf:
            - type: string
              enum: [ approve, reject, edit, resolve ]
            - { type: "null" }
        decided_by:
          description: The name of the key, or of the signed-in person, that decided last.
          type: [ string, "null" ]
        reviewer:
          type: [ string, "null" ]
        comment:
          type: [ string, "null" ]
        decided_arguments:
          type: [ object, "null" ]
          additionalProperties: true
        decided_value: {}
        context:
          $ref: "#/components/schemas/CallContext"
        reply:
          type: [ object, "null" ]
          additionalProperties: true
          description: What the model answered to that.
      required:
        [
          approval_id,
          tenant,
          invocation_id,
          correlation_id,
          causation_id,
          agent_id,
          kind,
          call_id,
          tool,
          arguments,
          fixed_arguments,
          node,
          value,
          digest,
          reason,
          escalation_path,
          requested_by,
          subject_id,
          metadata,
          needs,
          votes,
          status,
          requested_at,
          expires_at,
          closed_at,
          decision,
          decided_by,
          reviewer,
          comment,
          decided_arguments,
          decided_value,
          context,
          reply
        ]
      additionalProperties: false
    Audit:
      type: object
      properties:
        valid: { type: boolean }
        head: { type: string }
        first_bad_seq: { type: integer }
      required: [ valid, head ]
      additionalProperties: false
    AuditExport:
      type: object
      properties:
        format: { type: string, const: synedrix-audit/1 }
        run_id: { type: string }
        invocation_id: { type: string }
        head: { type: string }
        erased: { type: boolean }
        events:
          type: array
          items:
            type: object
            properties:
              seq: { type: integer }
              type: { type: string }
              time:
                type: number
                description: In epoch milliseconds.
              digest: { type: string }
              hash: { type: string }
              content:
                type: [ object, "null" ]
                properties:
                  salt: { type: string }
                  data: { type: object, additionalProperties: true }
                  hidden: { type: string }
                required: [ salt, data, hidden ]
                additionalProperties: false
            required: [ seq, type, time, digest, hash, content ]
            additionalProperties: false
        receipt: { type: string }
        results:
          description: The results of the actions, whose digests are in the last event of a run with a receipt.
          type: array
          items:
            type: object
            properties:
              call_id: { type: string }
              result: { type: string }
            required: [ call_id, result ]
            additionalProperties: false
      required: [ format, run_id, invocation_id, head, erased, events ]
      additionalProperties: false
    Budget:
      type: object
      properties:
        name: { type: string }
        agents:
          type: [ array, "null" ]
          items: { type: string }
          description: Null if it covers every agent.
        window_ms: { type: number }
        max_tokens:
          type: [ number, "null" ]
        max_cost_usd:
          type: [ number, "null" ]
        spent:
          type: object
          properties:
            tokens: { type: number }
            cost_usd:
              type: number
              description: A reply with no known cost adds none.
          required: [ tokens, cost_usd ]
          additionalProperties: false
      required: [ name, agents, window_ms, max_tokens, max_cost_usd, spent ]
      additionalProperties: false
    CallContext:
      type: object
      properties:
        model_call_id:
          type: [ string, "null" ]
        messages:
          type: array
          items: { type: object, additionalProperties: true }
          description: In the OpenAI chat format, as they went on the wire.
      required: [ model_call_id, messages ]
      additionalProperties: false
      description: What the model had been sent when it asked. Empty where no model did.
    Callback:
      type: object
      properties:
        status:
          type: string
          enum: [ succeeded, failed ]
          description: "`failed` says that the call took no effect."
        result:
          description: "What the model reads: text as it is, and anything else as JSON."
      required: [ status ]
    Checkpoint:
      type: object
      properties:
        checkpoint_id: { type: string }
        step: { type: integer }
        next:
          type: array
          items: { type: string }
      required: [ checkpoint_id, step, next ]
      additionalProperties: false
    CheckpointDetail:
      type: object
      properties:
        checkpoint_id: { type: string }
        step: { type: integer }
        next:
          type: array
          items: { type: string }
        state: {}
      required: [ checkpoint_id, step, next, state ]
      additionalProperties: false
    Decision:
      type: object
      properties:
        decision:
          type: string
          enum: [ approve, reject, edit, resolve ]
        arguments:
          description: "For `edit` of a tool call: the arguments to run it with."
          type: object
          additionalProperties: true
        value:
          description: For `resolve`, and for `edit` of a node or an output.
        comment: { type: string, maxLength: 10000 }
        reviewer:
          description: The person whom a gateway speaks for. From any other key it is a label.
          type: string
          minLength: 1
          maxLength: 200
        reviewer_groups:
          description: The reviewer's groups. Only a gateway is believed.
          maxItems: 1000
          type: array
          items: { type: string, minLength: 1, maxLength: 200 }
        digest:
          description: The approval's digest. A vote needs it after an edit.
          type: string
          maxLength: 200
      required: [ decision ]
    Delivery:
      type: object
      properties:
        delivery_id: { type: string }
        target: { type: string }
        type: { type: string }
        status: { type: string }
        attempts: { type: integer }
        last_answer:
          anyOf:
            - $ref: "#/components/schemas/DeliveryAttempt"
            - { type: "null" }
        history:
          type: array
          items:
            $ref: "#/components/schemas/DeliveryAttempt"
        next_attempt_at:
          type: [ string, "null" ]
      required: [ delivery_id, target, type, status, attempts, last_answer, history, next_attempt_at ]
      additionalProperties: false
    DeliveryAttempt:
      type: object
      properties:
        at: { type: string }
        status:
          type: [ number, "null" ]
        error:
          type: [ string, "null" ]
      required: [ at, status, error ]
      additionalProperties: false
    Envelope:
      type: object
      properties:
        schema_version: { type: string, const: "1" }
        invocation_id: { type: string }
        correlation_id: { type: string }
        causation_id:
          type: [ string, "null" ]
        source:
          type: object
          properties:
            type: { type: string, const: agent }
            id: { type: string }
            version: { type: string }
          required: [ type, id, version ]
          additionalProperties: false
        status:
          type: string
          enum: [ queued, running, awaiting_approval, succeeded, failed, cancelled ]
        output:
          description: Null until the run has succeeded.
        failure:
          type: [ object, "null" ]
          properties:
            code:
              type: string
              enum:
                [
                  limit_exceeded,
                  loop_detected,
                  tool_unauthorized,
                  model_unavailable,
                  model_invalid_reply,
                  context_overflow,
                  output_invalid,
                  output_rejected,
                  node_rejected,
                  no_quorum,
                  not_converged,
                  graph_error,
                  graph_invalid,
                  agent_version_changed,
                  recovery_exhausted,
                  ungoverned_call,
                  budget_exceeded
                ]
            message: { type: string }
            retryable: { type: boolean }
            limit: { type: string }
          required: [ code, message, retryable ]
          additionalProperties: false
        actions:
          type: array
          items:
            type: object
            properties:
              call_id: { type: string }
              tool: { type: string }
              status:
                type: string
                enum: [ pending, succeeded, failed, rejected, unknown ]
              reason:
                description: Why it was not sent.
                type: string
            required: [ call_id, tool, status ]
            additionalProperties: false
          description: Every call that is not `read`, as the runtime saw it.
        approvals:
          type: array
          items:
            $ref: "#/components/schemas/Approval"
          description: Those still pending.
        waiting:
          type: array
          items:
            oneOf:
              - type: object
                properties:
                  kind: { type: string, const: stop }
                  stop_id: { type: string }
                  tool:
                    type: [ string, "null" ]
                  agent_id:
                    type: [ string, "null" ]
                required: [ kind, stop_id, tool, agent_id ]
                additionalProperties: false
              - type: object
                properties:
                  kind: { type: string, const: policy }
                  call_id: { type: string }
                  tool: { type: string }
                  error: { type: string }
                  retry_at: { type: string, format: date-time }
                required: [ kind, call_id, tool, error, retry_at ]
                additionalProperties: false
              - type: object
                properties:
                  kind: { type: string, const: callback }
                  call_id: { type: string }
                  tool: { type: string }
                  expires_at: { type: string, format: date-time }
                required: [ kind, call_id, tool, expires_at ]
                additionalProperties: false
          description: What the run waits for, other than a person.
        events:
          type: array
          items:
            $ref: "#/components/schemas/Event"
          description: The governance events so far.
        warnings:
          type: array
          items: { type: string }
        usage:
          type: object
          properties:
            model_calls:
              type: [ integer, "null" ]
            tool_calls:
              type: [ integer, "null" ]
            input_tokens:
              type: [ number, "null" ]
            output_tokens:
              type: [ number, "null" ]
            cost_usd:
              type: [ number, "null" ]
          required: [ model_calls, tool_calls, input_tokens, output_tokens, cost_usd ]
          additionalProperties: false
        thread_id:
          type: [ string, "null" ]
        deployment_mode:
          type: string
          enum: [ cloud-connected, self-hosted, air-gapped ]
        durability:
          type: string
          enum: [ sync, async, exit ]
        trace_id: { type: string }
        trace_url:
          type: [ string, "null" ]
        audit_head: { type: string }
        receipt:
          description: A compact JWS, made as the run ended, where the service has signing keys.
          type: string
        started_at: { type: string, format: date-time }
        ended_at:
          type: [ string, "null" ]
          format: date-time
        erased_at:
          type: [ string, "null" ]
          format: date-time
        unreadable:
          description: "In a list: the run's content cannot be read, and is left out."
          type: boolean
          const: true
        metadata: { type: object, additionalProperties: true }
      required:
        [
          schema_version,
          invocation_id,
          correlation_id,
          causation_id,
          source,
          status,
          output,
          failure,
          actions,
          approvals,
          waiting,
          events,
          warnings,
          usage,
          thread_id,
          deployment_mode,
          durability,
          trace_id,
          trace_url,
          audit_head,
          started_at,
          ended_at,
          erased_at,
          metadata
        ]
      additionalProperties: false
    Erasure:
      type: object
      properties:
        erased:
          type: integer
          description: Runs erased by this request.
        invocation_ids:
          type: array
          items: { type: string }
        trace_ids:
          type: array
          items: { type: string }
          description: "Erase these in Langfuse: the runtime does not."
      required: [ erased, invocation_ids, trace_ids ]
      additionalProperties: false
    Event:
      type: object
      properties:
        seq: { type: integer }
        type: { type: string }
        time: { type: string, format: date-time }
        correlation_id: { type: string }
        causation_id:
          type: [ string, "null" ]
        data: { type: object, additionalProperties: true }
        hash: { type: string }
      required: [ seq, type, time, correlation_id, causation_id, data, hash ]
      additionalProperties: false
    Identity:
      type: object
      properties:
        key:
          description: The name of the key, or of the person. It is null with no authentication.
          type: [ string, "null" ]
        tenant: { type: string }
        roles:
          type: array
          items:
            type: string
            enum: [ invoker, approver, auditor, admin ]
        person:
          description: "Only with an access token: whose it is."
          type: string
        groups:
          description: The person's groups, or the key's if it has any.
          type: array
          items: { type: string }
        gateway:
          description: The caller speaks for the `reviewer` that a decision names.
          type: boolean
          const: true
      required: [ key, tenant, roles ]
      additionalProperties: false
    Invocation:
      type: object
      properties:
        invocation_id:
          type: string
          minLength: 1
          maxLength: 200
          description: "The idempotency key: the same request again joins the same run."
        correlation_id: { type: string, minLength: 1, maxLength: 200 }
        causation_id:
          type: [ string, "null" ]
          minLength: 1
          maxLength: 200
        agent_id: { type: string, minLength: 1, maxLength: 200 }
        execution_pattern:
          type: string
          enum: [ iterative, reflect-and-revise, consensus, hierarchical ]
          description: Must be the pattern that the registry declares for the agent.
        deployment_mode:
          type: string
          enum: [ cloud-connected, self-hosted, air-gapped ]
        active_tool_set:
          maxItems: 1000
          type: array
          items: { type: string, minLength: 1, maxLength: 200 }
          description: No other tool runs, whatever the model says.
        input:
          description: "The user message: a string, or any JSON."
        untrusted_input:
          description: Text or JSON from a stranger, such as a ticket. It taints the run.
        attachments:
          description: Images and PDFs, which the model gets after `input`. They taint the run.
          maxItems: 20
          type: array
          items:
            type: object
            properties:
              media_type:
                type: string
                enum: [ image/png, image/jpeg, image/webp, image/gif, application/pdf ]
              data:
                type: string
                minLength: 1
                description: The file in base64, or as a data URL.
              name:
                description: The file's name, which the model is told.
                type: string
                maxLength: 255
            required: [ media_type, data ]
            additionalProperties: false
        thread_id:
          description: Continue this conversation.
          type: string
          minLength: 1
          maxLength: 200
        approval_requirements:
          maxItems: 1000
          type: array
          items:
            anyOf:
              - type: object
                properties:
                  tool: { type: string, minLength: 1, maxLength: 200 }
                required: [ tool ]
                additionalProperties: false
              - type: object
                properties:
                  node: { type: string, minLength: 1, maxLength: 200 }
                required: [ node ]
                additionalProperties: false
              - type: object
                properties:
                  output: { type: boolean }
                required: [ output ]
                additionalProperties: false
        agent_roles:
          description: Who fills the roles of the agent's pattern.
          type: object
          properties:
            generator: { type: string, minLength: 1, maxLength: 200 }
            critic: { type: string, minLength: 1, maxLength: 200 }
            voters:
              minItems: 1
              maxItems: 64
              type: array
              items: { type: string, minLength: 1, maxLength: 200 }
            workers:
              minItems: 1
              maxItems: 64
              type: array
              items: { type: string, minLength: 1, maxLength: 200 }
          additionalProperties: false
        limits:
          description: Can only tighten the agent's limits.
          type: object
          properties:
            max_steps: { type: integer, minimum: 0 }
            max_graph_steps: { type: integer, minimum: 0 }
            max_branches: { type: integer, minimum: 1 }
            max_tool_calls: { type: integer, minimum: 0 }
            max_repeats: { type: integer, minimum: 1 }
            max_denials: { type: integer, minimum: 0 }
            max_tokens: { type: integer, minimum: 0 }
            max_cost_usd: { type: number, minimum: 0 }
            timeout_ms: { type: integer, minimum: 1 }
          additionalProperties: false
        durability:
          type: string
          enum: [ sync, async, exit ]
        callback_url:
          description: Gets the final envelope. With it the call does not wait.
          type: string
          maxLength: 4096
        from:
          description: Replay from a checkpoint of another run, or fork it with `state` put through the reducers.
          type: object
          properties:
            invocation_id: { type: string, minLength: 1, maxLength: 200 }
            checkpoint_id: { type: string, minLength: 1, maxLength: 200 }
            state: { type: object, additionalProperties: true }
          required: [ invocation_id, checkpoint_id ]
          additionalProperties: false
        subject_id:
          description: Whose personal data this is, for erasure.
          type: string
          minLength: 1
          maxLength: 200
        requested_by:
          description: The person who asked for this, who can decide none of its approvals.
          type: string
          minLength: 1
          maxLength: 200
        metadata: { type: object, additionalProperties: true }
      required:
        [
          invocation_id,
          correlation_id,
          causation_id,
          agent_id,
          execution_pattern,
          deployment_mode,
          active_tool_set,
          input
        ]
    KeySet:
      type: object
      properties:
        keys:
          type: array
          items:
            type: object
            properties:
              kty: { type: string, const: OKP }
              crv: { type: string, const: Ed25519 }
              x: { type: string }
              kid: { type: string }
              alg: { type: string, const: EdDSA }
              use: { type: string, const: sig }
            required: [ kty, crv, x, kid, alg, use ]
            additionalProperties: false
      required: [ keys ]
      additionalProperties: false
    ModelCall:
      type: object
      properties:
        id: { type: string }
        agent_id: { type: string }
        model: { type: string }
        status:
          type: string
          enum: [ pending, succeeded, failed, unknown ]
        binding:
          type: [ object, "null" ]
          properties:
            model: { type: string }
            origin: { type: string }
            locality:
              type: string
              enum: [ local, external ]
            response_model: { type: string }
          required: [ model, origin, locality ]
          additionalProperties: false
        usage:
          type: [ object, "null" ]
          properties:
            input_tokens:
              type: [ number, "null" ]
            output_tokens:
              type: [ number, "null" ]
            counted_tokens: { type: number }
            cost_usd:
              type: [ number, "null" ]
          required: [ input_tokens, output_tokens, counted_tokens, cost_usd ]
          additionalProperties: false
        requested_at: { type: string, format: date-time }
      required: [ id, agent_id, model, status, binding, usage, requested_at ]
      additionalProperties: false
    ModelCallDetail:
      type: object
      properties:
        id: { type: string }
        agent_id: { type: string }
        model: { type: string }
        status:
          type: string
          enum: [ pending, succeeded, failed, unknown ]
        binding:
          type: [ object, "null" ]
          properties:
            model: { type: string }
            origin: { type: string }
            locality:
              type: string
              enum: [ local, external ]
            response_model: { type: string }
          required: [ model, origin, locality ]
          additionalProperties: false
        usage:
          type: [ object, "null" ]
          properties:
            input_tokens:
              type: [ number, "null" ]
            output_tokens:
              type: [ number, "null" ]
            counted_tokens: { type: number }
            cost_usd:
              type: [ number, "null" ]
          required: [ input_tokens, output_tokens, counted_tokens, cost_usd ]
          additionalProperties: false
        requested_at: { type: string, format: date-time }
        messages:
          type: array
          items: { type: object, additionalProperties: true }
          description: In the OpenAI chat format, as they went on the wire.
        tools:
          type: array
          items:
            type: object
            properties:
              name: { type: string }
              description: { type: string }
              parameters: { type: object, additionalProperties: true }
            required: [ name, description, parameters ]
            additionalProperties: false
        reply:
          type: [ object, "null" ]
          properties:
            content: { type: string }
            reasoning: { type: string }
            calls:
              type: array
              items:
                type: object
                properties:
                  id: { type: string }
                  name: { type: string }
                  arguments:
                    type: [ object, "null" ]
                    additionalProperties: true
                  fault: { type: string }
                required: [ id, name, arguments ]
                additionalProperties: false
            finish_reason:
              type: [ string, "null" ]
            defect: { type: string }
          required: [ content, calls, finish_reason ]
          additionalProperties: false
        failure:
          type: [ object, "null" ]
          properties:
            code: { type: string }
            message: { type: string }
          required: [ code, message ]
          additionalProperties: false
      required: [ id, agent_id, model, status, binding, usage, requested_at, messages, tools, reply, failure ]
      additionalProperties: false
    Problem:
      type: object
      properties:
        type: { type: string }
        title: { type: string }
        status: { type: integer }
        detail: { type: string }
        code:
          type: string
          enum:
            [
              invalid_request,
              unauthenticated,
              forbidden,
              agent_not_found,
              not_found,
              invocation_conflict,
              thread_busy,
              thread_conflict,
              already_decided,
              approval_closed,
              digest_mismatch,
              not_erasable,
              erased,
              agent_version_changed,
              callback_conflict,
              callback_closed,
              too_large,
              pattern_mismatch,
              input_invalid,
              decision_invalid,
              state_invalid,
              callback_not_allowed,
              no_permitted_model,
              queue_full,
              rate_limited,
              internal_error,
              content_unreadable,
              unavailable
            ]
        errors:
          type: array
          items:
            type: object
            properties:
              path: { type: string }
              message: { type: string }
            required: [ path, message ]
            additionalProperties: false
      required: [ type, title, status, detail, code ]
      additionalProperties: false
    Stop:
      type: object
      properties:
        stop_id: { type: string }
        tool:
          type: [ string, "null" ]
        agent_id:
          type: [ string, "null" ]
        reason: { type: string }
        created_at: { type: string, format: date-time }
        created_by:
          description: The name of the key that made it.
          type: [ string, "null" ]
        lifted_at:
          type: [ string, "null" ]
          format: date-time
        lifted_by:
          type: [ string, "null" ]
      required: [ stop_id, tool, agent_id, reason, created_at, created_by, lifted_at, lifted_by ]
      additionalProperties: false
    StopRequest:
      type: object
      properties:
        tool:
          type: [ string, "null" ]
          minLength: 1
          description: Only calls of this tool.
        agent_id:
          type: [ string, "null" ]
          minLength: 1
          description: Only this agent, anywhere in the chain of delegation.
        reason: { type: string, minLength: 1, maxLength: 2000 }
      required: [ reason ]
      additionalProperties: false
    ToolCall:
      type: object
      properties:
        call_id: { type: string }
        agent_id: { type: string }
        tool: { type: string }
        effect:
          anyOf:
            - type: string
              enum: [ read, idempotent, unsafe ]
            - { type: "null" }
        arguments:
          type: [ object, "null" ]
          additionalProperties: true
          description: "As run: a reviewer's edit replaces the model's."
        status:
          type: string
          enum: [ pending, succeeded, failed, rejected, unknown, unauthorized, invalid ]
        reason:
          description: Why it was not sent.
          type: string
        same_as:
          description: The earlier call that a person said this one is. The status is that call's.
          type: string
        preview_of:
          description: The call that this one is the preview of.
          type: string
        attempts: { type: integer }
        requested_at: { type: string, format: date-time }
      required: [ call_id, agent_id, tool, effect, arguments, status, attempts, requested_at ]
      additionalProperties: false
    ToolCallDetail:
      type: object
      properties:
        call_id: { type: string }
        agent_id: { type: string }
        tool: { type: string }
        effect:
          anyOf:
            - type: string
              enum: [ read, idempotent, unsafe ]
            - { type: "null" }
        arguments:
          type: [ object, "null" ]
          additionalProperties: true
          description: "As run: a reviewer's edit replaces the model's."
        status:
          type: string
          enum: [ pending, succeeded, failed, rejected, unknown, unauthorized, invalid ]
        reason:
          description: Why it was not sent.
          type: string
        same_as:
          description: The earlier call that a person said this one is. The status is that call's.
          type: string
        preview_of:
          description: The call that this one is the preview of.
          type: string
        attempts: { type: integer }
        requested_at: { type: string, format: date-time }
        requested_arguments:
          type: [ object, "null" ]
          additionalProperties: true
        context:
          $ref: "#/components/schemas/CallContext"
        approval:
          anyOf:
            - $ref: "#/components/schemas/Approval"
            - { type: "null" }
          description: The latest of `approvals`.
        approvals:
          type: array
          items:
            $ref: "#/components/schemas/Approval"
        result:
          description: What the model was told.
          type: [ string, "null" ]
      required:
        [
          call_id,
          agent_id,
          tool,
          effect,
          arguments,
          status,
          attempts,
          requested_at,
          requested_arguments,
          context,
          approval,
          approvals,
          result
        ]
      additionalProperties: false
    Usage:
      type: object
      properties:
        agent_id:
          description: The agent that called the model, which may be a sub-agent.
          type: string
        model:
          description: The model's name in the registry.
          type: string
        day:
          description: In UTC.
          type: string
          format: date
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))$
        model_calls:
          type: integer
          description: The calls that got a reply.
        input_tokens:
          type: [ number, "null" ]
        output_tokens:
          type: [ number, "null" ]
        cost_usd:
          type: [ number, "null" ]
      required: [ model_calls, input_tokens, output_tokens, cost_usd ]
      additionalProperties: false
      description: The sums of one group. A sum is null if any of its parts is unknown.
