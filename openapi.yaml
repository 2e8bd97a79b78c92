openapi: 3.1.0
info:
  title: synedrix-agent-runtime
  version: "1"
  description: >-
    Runs governed LangGraph.js agents. A refusal is an RFC 9457 problem with a `code`, and changes nothing.

    Request bodies are shown in their clean form. The forms that n8n sends, such as lists and numbers as text, are taken
    too.
  license:
    name: MIT
    identifier: MIT
components:
  securitySchemes:
    key:
      type: http
      scheme: bearer
  schemas:
    ApprovalInput:
      type: object
      properties:
        approval_id:
          type: string
        tenant:
          type: string
        invocation_id:
          type: string
        correlation_id:
          type: string
        causation_id:
          type:
            - string
            - "null"
        agent_id:
          type: string
          description: The agent that asks, which may be a sub-agent.
        kind:
          type: string
          enum:
            - tool_call
            - unknown_outcome
            - node
            - output
            - input
        call_id:
          type:
            - string
            - "null"
        tool:
          type:
            - string
            - "null"
        arguments:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
        fixed_arguments:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
          description: What the registry's `fixed_args` add to the call.
        node:
          type:
            - string
            - "null"
        value:
          description: For `output` the answer, and for `input` what the graph gave to `interrupt()`.
        digest:
          type: string
        reason:
          type: string
        escalation_path:
          type:
            - string
            - "null"
        status:
          type: string
          enum:
            - pending
            - approved
            - rejected
            - edited
            - resolved
            - expired
            - cancelled
        requested_at:
          type: string
          format: date-time
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
        expires_at:
          anyOf:
            - type: string
              format: date-time
              pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
            - type: "null"
        closed_at:
          anyOf:
            - type: string
              format: date-time
              pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
            - type: "null"
        decision:
          anyOf:
            - type: string
              enum:
                - approve
                - reject
                - edit
                - resolve
            - type: "null"
        decided_by:
          description: The name of the key that decided.
          type:
            - string
            - "null"
        reviewer:
          type:
            - string
            - "null"
        comment:
          type:
            - string
            - "null"
        decided_arguments:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
        decided_value: {}
      required:
        - approval_id
        - tenant
        - invocation_id
        - correlation_id
        - causation_id
        - agent_id
        - kind
        - call_id
        - tool
        - arguments
        - fixed_arguments
        - node
        - value
        - digest
        - reason
        - escalation_path
        - status
        - requested_at
        - expires_at
        - closed_at
        - decision
        - decided_by
        - reviewer
        - comment
        - decided_arguments
        - decided_value
    EventInput:
      type: object
      properties:
        seq:
          type: integer
          minimum: -9007199254740991
          maximum: 9007199254740991
        type:
          type: string
        time:
          type: string
          format: date-time
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
        correlation_id:
          type: string
        causation_id:
          type:
            - string
            - "null"
        data:
          type: object
          additionalProperties: true
        hash:
          type: string
      required:
        - seq
        - type
        - time
        - correlation_id
        - causation_id
        - data
        - hash
    EnvelopeInput:
      type: object
      properties:
        schema_version:
          type: string
          const: "1"
        invocation_id:
          type: string
        correlation_id:
          type: string
        causation_id:
          type:
            - string
            - "null"
        source:
          type: object
          properties:
            type:
              type: string
              const: agent
            id:
              type: string
            version:
              type: string
          required:
            - type
            - id
            - version
        status:
          type: string
          enum:
            - queued
            - running
            - awaiting_approval
            - succeeded
            - failed
            - cancelled
        output:
          description: Null until the run has succeeded.
        failure:
          anyOf:
            - type: object
              properties:
                code:
                  type: string
                  enum:
                    - limit_exceeded
                    - loop_detected
                    - tool_unauthorized
                    - model_unavailable
                    - model_invalid_reply
                    - context_overflow
                    - output_invalid
                    - output_rejected
                    - node_rejected
                    - no_quorum
                    - not_converged
                    - graph_error
                    - graph_invalid
                    - agent_version_changed
                    - recovery_exhausted
                message:
                  type: string
                retryable:
                  type: boolean
                limit:
                  type: string
              required:
                - code
                - message
                - retryable
            - type: "null"
        actions:
          type: array
          items:
            type: object
            properties:
              call_id:
                type: string
              tool:
                type: string
              status:
                type: string
                enum:
                  - pending
                  - succeeded
                  - failed
                  - rejected
                  - unknown
            required:
              - call_id
              - tool
              - status
          description: Every call that is not `read`, as the runtime saw it.
        approvals:
          type: array
          items:
            $ref: "#/components/schemas/ApprovalInput"
          description: Those still pending.
        events:
          type: array
          items:
            $ref: "#/components/schemas/EventInput"
          description: The governance events so far.
        warnings:
          type: array
          items:
            type: string
        usage:
          type: object
          properties:
            model_calls:
              anyOf:
                - type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                - type: "null"
            tool_calls:
              anyOf:
                - type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                - type: "null"
            input_tokens:
              type:
                - number
                - "null"
            output_tokens:
              type:
                - number
                - "null"
            cost_usd:
              type:
                - number
                - "null"
          required:
            - model_calls
            - tool_calls
            - input_tokens
            - output_tokens
            - cost_usd
        thread_id:
          type:
            - string
            - "null"
        deployment_mode:
          type: string
          enum:
            - cloud-connected
            - self-hosted
            - air-gapped
        durability:
          type: string
          enum:
            - sync
            - async
            - exit
        trace_id:
          type: string
        trace_url:
          type:
            - string
            - "null"
        audit_head:
          type: string
        started_at:
          type: string
          format: date-time
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
        ended_at:
          anyOf:
            - type: string
              format: date-time
              pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
            - type: "null"
        erased_at:
          anyOf:
            - type: string
              format: date-time
              pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
            - type: "null"
        metadata:
          type: object
          additionalProperties: true
      required:
        - schema_version
        - invocation_id
        - correlation_id
        - causation_id
        - source
        - status
        - output
        - failure
        - actions
        - approvals
        - events
        - warnings
        - usage
        - thread_id
        - deployment_mode
        - durability
        - trace_id
        - trace_url
        - audit_head
        - started_at
        - ended_at
        - erased_at
        - metadata
    ProblemInput:
      type: object
      properties:
        type:
          type: string
        title:
          type: string
        status:
          type: integer
          minimum: -9007199254740991
          maximum: 9007199254740991
        detail:
          type: string
        code:
          type: string
          enum:
            - invalid_request
            - unauthenticated
            - forbidden
            - agent_not_found
            - not_found
            - invocation_conflict
            - thread_busy
            - thread_conflict
            - already_decided
            - approval_closed
            - digest_mismatch
            - not_erasable
            - erased
            - agent_version_changed
            - too_large
            - pattern_mismatch
            - input_invalid
            - decision_invalid
            - state_invalid
            - callback_not_allowed
            - no_permitted_model
            - queue_full
            - rate_limited
            - internal_error
            - content_unreadable
            - unavailable
        errors:
          type: array
          items:
            type: object
            properties:
              path:
                type: string
              message:
                type: string
            required:
              - path
              - message
      required:
        - type
        - title
        - status
        - detail
        - code
    ApprovalDetailInput:
      type: object
      properties:
        approval_id:
          type: string
        tenant:
          type: string
        invocation_id:
          type: string
        correlation_id:
          type: string
        causation_id:
          type:
            - string
            - "null"
        agent_id:
          type: string
          description: The agent that asks, which may be a sub-agent.
        kind:
          type: string
          enum:
            - tool_call
            - unknown_outcome
            - node
            - output
            - input
        call_id:
          type:
            - string
            - "null"
        tool:
          type:
            - string
            - "null"
        arguments:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
        fixed_arguments:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
          description: What the registry's `fixed_args` add to the call.
        node:
          type:
            - string
            - "null"
        value:
          description: For `output` the answer, and for `input` what the graph gave to `interrupt()`.
        digest:
          type: string
        reason:
          type: string
        escalation_path:
          type:
            - string
            - "null"
        status:
          type: string
          enum:
            - pending
            - approved
            - rejected
            - edited
            - resolved
            - expired
            - cancelled
        requested_at:
          type: string
          format: date-time
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
        expires_at:
          anyOf:
            - type: string
              format: date-time
              pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
            - type: "null"
        closed_at:
          anyOf:
            - type: string
              format: date-time
              pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
            - type: "null"
        decision:
          anyOf:
            - type: string
              enum:
                - approve
                - reject
                - edit
                - resolve
            - type: "null"
        decided_by:
          description: The name of the key that decided.
          type:
            - string
            - "null"
        reviewer:
          type:
            - string
            - "null"
        comment:
          type:
            - string
            - "null"
        decided_arguments:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
        decided_value: {}
        context:
          type: object
          properties:
            model_call_id:
              type:
                - string
                - "null"
            messages:
              type: array
              items:
                type: object
                additionalProperties: true
              description: In the OpenAI chat format, as they went on the wire.
          required:
            - model_call_id
            - messages
          description: What the model had been sent when it asked. Empty where no model did.
        reply:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
          description: What the model answered to that.
      required:
        - approval_id
        - tenant
        - invocation_id
        - correlation_id
        - causation_id
        - agent_id
        - kind
        - call_id
        - tool
        - arguments
        - fixed_arguments
        - node
        - value
        - digest
        - reason
        - escalation_path
        - status
        - requested_at
        - expires_at
        - closed_at
        - decision
        - decided_by
        - reviewer
        - comment
        - decided_arguments
        - decided_value
        - context
        - reply
    Approval:
      type: object
      properties:
        approval_id:
          type: string
        tenant:
          type: string
        invocation_id:
          type: string
        correlation_id:
          type: string
        causation_id:
          type:
            - string
            - "null"
        agent_id:
          type: string
          description: The agent that asks, which may be a sub-agent.
        kind:
          type: string
          enum:
            - tool_call
            - unknown_outcome
            - node
            - output
            - input
        call_id:
          type:
            - string
            - "null"
        tool:
          type:
            - string
            - "null"
        arguments:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
        fixed_arguments:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
          description: What the registry's `fixed_args` add to the call.
        node:
          type:
            - string
            - "null"
        value:
          description: For `output` the answer, and for `input` what the graph gave to `interrupt()`.
        digest:
          type: string
        reason:
          type: string
        escalation_path:
          type:
            - string
            - "null"
        status:
          type: string
          enum:
            - pending
            - approved
            - rejected
            - edited
            - resolved
            - expired
            - cancelled
        requested_at:
          type: string
          format: date-time
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
        expires_at:
          anyOf:
            - type: string
              format: date-time
              pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
            - type: "null"
        closed_at:
          anyOf:
            - type: string
              format: date-time
              pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
            - type: "null"
        decision:
          anyOf:
            - type: string
              enum:
                - approve
                - reject
                - edit
                - resolve
            - type: "null"
        decided_by:
          description: The name of the key that decided.
          type:
            - string
            - "null"
        reviewer:
          type:
            - string
            - "null"
        comment:
          type:
            - string
            - "null"
        decided_arguments:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
        decided_value: {}
      required:
        - approval_id
        - tenant
        - invocation_id
        - correlation_id
        - causation_id
        - agent_id
        - kind
        - call_id
        - tool
        - arguments
        - fixed_arguments
        - node
        - value
        - digest
        - reason
        - escalation_path
        - status
        - requested_at
        - expires_at
        - closed_at
        - decision
        - decided_by
        - reviewer
        - comment
        - decided_arguments
        - decided_value
      additionalProperties: false
    Event:
      type: object
      properties:
        seq:
          type: integer
          minimum: -9007199254740991
          maximum: 9007199254740991
        type:
          type: string
        time:
          type: string
          format: date-time
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
        correlation_id:
          type: string
        causation_id:
          type:
            - string
            - "null"
        data:
          type: object
          additionalProperties: true
        hash:
          type: string
      required:
        - seq
        - type
        - time
        - correlation_id
        - causation_id
        - data
        - hash
      additionalProperties: false
    Envelope:
      type: object
      properties:
        schema_version:
          type: string
          const: "1"
        invocation_id:
          type: string
        correlation_id:
          type: string
        causation_id:
          type:
            - string
            - "null"
        source:
          type: object
          properties:
            type:
              type: string
              const: agent
            id:
              type: string
            version:
              type: string
          required:
            - type
            - id
            - version
          additionalProperties: false
        status:
          type: string
          enum:
            - queued
            - running
            - awaiting_approval
            - succeeded
            - failed
            - cancelled
        output:
          description: Null until the run has succeeded.
        failure:
          anyOf:
            - type: object
              properties:
                code:
                  type: string
                  enum:
                    - limit_exceeded
                    - loop_detected
                    - tool_unauthorized
                    - model_unavailable
                    - model_invalid_reply
                    - context_overflow
                    - output_invalid
                    - output_rejected
                    - node_rejected
                    - no_quorum
                    - not_converged
                    - graph_error
                    - graph_invalid
                    - agent_version_changed
                    - recovery_exhausted
                message:
                  type: string
                retryable:
                  type: boolean
                limit:
                  type: string
              required:
                - code
                - message
                - retryable
              additionalProperties: false
            - type: "null"
        actions:
          type: array
          items:
            type: object
            properties:
              call_id:
                type: string
              tool:
                type: string
              status:
                type: string
                enum:
                  - pending
                  - succeeded
                  - failed
                  - rejected
                  - unknown
            required:
              - call_id
              - tool
              - status
            additionalProperties: false
          description: Every call that is not `read`, as the runtime saw it.
        approvals:
          type: array
          items:
            $ref: "#/components/schemas/Approval"
          description: Those still pending.
        events:
          type: array
          items:
            $ref: "#/components/schemas/Event"
          description: The governance events so far.
        warnings:
          type: array
          items:
            type: string
        usage:
          type: object
          properties:
            model_calls:
              anyOf:
                - type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                - type: "null"
            tool_calls:
              anyOf:
                - type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                - type: "null"
            input_tokens:
              type:
                - number
                - "null"
            output_tokens:
              type:
                - number
                - "null"
            cost_usd:
              type:
                - number
                - "null"
          required:
            - model_calls
            - tool_calls
            - input_tokens
            - output_tokens
            - cost_usd
          additionalProperties: false
        thread_id:
          type:
            - string
            - "null"
        deployment_mode:
          type: string
          enum:
            - cloud-connected
            - self-hosted
            - air-gapped
        durability:
          type: string
          enum:
            - sync
            - async
            - exit
        trace_id:
          type: string
        trace_url:
          type:
            - string
            - "null"
        audit_head:
          type: string
        started_at:
          type: string
          format: date-time
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
        ended_at:
          anyOf:
            - type: string
              format: date-time
              pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
            - type: "null"
        erased_at:
          anyOf:
            - type: string
              format: date-time
              pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
            - type: "null"
        metadata:
          type: object
          additionalProperties: true
      required:
        - schema_version
        - invocation_id
        - correlation_id
        - causation_id
        - source
        - status
        - output
        - failure
        - actions
        - approvals
        - events
        - warnings
        - usage
        - thread_id
        - deployment_mode
        - durability
        - trace_id
        - trace_url
        - audit_head
        - started_at
        - ended_at
        - erased_at
        - metadata
      additionalProperties: false
    Problem:
      type: object
      properties:
        type:
          type: string
        title:
          type: string
        status:
          type: integer
          minimum: -9007199254740991
          maximum: 9007199254740991
        detail:
          type: string
        code:
          type: string
          enum:
            - invalid_request
            - unauthenticated
            - forbidden
            - agent_not_found
            - not_found
            - invocation_conflict
            - thread_busy
            - thread_conflict
            - already_decided
            - approval_closed
            - digest_mismatch
            - not_erasable
            - erased
            - agent_version_changed
            - too_large
            - pattern_mismatch
            - input_invalid
            - decision_invalid
            - state_invalid
            - callback_not_allowed
            - no_permitted_model
            - queue_full
            - rate_limited
            - internal_error
            - content_unreadable
            - unavailable
        errors:
          type: array
          items:
            type: object
            properties:
              path:
                type: string
              message:
                type: string
            required:
              - path
              - message
            additionalProperties: false
      required:
        - type
        - title
        - status
        - detail
        - code
      additionalProperties: false
    ApprovalDetail:
      type: object
      properties:
        approval_id:
          type: string
        tenant:
          type: string
        invocation_id:
          type: string
        correlation_id:
          type: string
        causation_id:
          type:
            - string
            - "null"
        agent_id:
          type: string
          description: The agent that asks, which may be a sub-agent.
        kind:
          type: string
          enum:
            - tool_call
            - unknown_outcome
            - node
            - output
            - input
        call_id:
          type:
            - string
            - "null"
        tool:
          type:
            - string
            - "null"
        arguments:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
        fixed_arguments:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
          description: What the registry's `fixed_args` add to the call.
        node:
          type:
            - string
            - "null"
        value:
          description: For `output` the answer, and for `input` what the graph gave to `interrupt()`.
        digest:
          type: string
        reason:
          type: string
        escalation_path:
          type:
            - string
            - "null"
        status:
          type: string
          enum:
            - pending
            - approved
            - rejected
            - edited
            - resolved
            - expired
            - cancelled
        requested_at:
          type: string
          format: date-time
          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
        expires_at:
          anyOf:
            - type: string
              format: date-time
              pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
            - type: "null"
        closed_at:
          anyOf:
            - type: string
              format: date-time
              pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
            - type: "null"
        decision:
          anyOf:
            - type: string
              enum:
                - approve
                - reject
                - edit
                - resolve
            - type: "null"
        decided_by:
          description: The name of the key that decided.
          type:
            - string
            - "null"
        reviewer:
          type:
            - string
            - "null"
        comment:
          type:
            - string
            - "null"
        decided_arguments:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
        decided_value: {}
        context:
          type: object
          properties:
            model_call_id:
              type:
                - string
                - "null"
            messages:
              type: array
              items:
                type: object
                additionalProperties: true
              description: In the OpenAI chat format, as they went on the wire.
          required:
            - model_call_id
            - messages
          additionalProperties: false
          description: What the model had been sent when it asked. Empty where no model did.
        reply:
          anyOf:
            - type: object
              additionalProperties: true
            - type: "null"
          description: What the model answered to that.
      required:
        - approval_id
        - tenant
        - invocation_id
        - correlation_id
        - causation_id
        - agent_id
        - kind
        - call_id
        - tool
        - arguments
        - fixed_arguments
        - node
        - value
        - digest
        - reason
        - escalation_path
        - status
        - requested_at
        - expires_at
        - closed_at
        - decision
        - decided_by
        - reviewer
        - comment
        - decided_arguments
        - decided_value
        - context
        - reply
      additionalProperties: false
paths:
  /v1/invocations:
    post:
      operationId: invoke
      summary: Start a run, or join the one that the same request started
      description: 200 once the run has ended, in whatever status. 202 while it is queued, running or awaiting approval.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                invocation_id:
                  type: string
                  minLength: 1
                  maxLength: 200
                  description: "The idempotency key: the same request again joins the same run."
                correlation_id:
                  type: string
                  minLength: 1
                  maxLength: 200
                causation_id:
                  anyOf:
                    - type: string
                      minLength: 1
                      maxLength: 200
                    - type: "null"
                agent_id:
                  type: string
                  minLength: 1
                  maxLength: 200
                execution_pattern:
                  type: string
                  enum:
                    - iterative
                    - reflect-and-revise
                    - consensus
                    - hierarchical
                  description: Must be the pattern that the registry declares for the agent.
                deployment_mode:
                  type: string
                  enum:
                    - cloud-connected
                    - self-hosted
                    - air-gapped
                active_tool_set:
                  maxItems: 1000
                  type: array
                  items:
                    type: string
                    minLength: 1
                    maxLength: 200
                  description: No other tool runs, whatever the model says.
                input:
                  description: "The user message: a string, or any JSON."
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
                          tool:
                            type: string
                            minLength: 1
                            maxLength: 200
                        required:
                          - tool
                        additionalProperties: false
                      - type: object
                        properties:
                          node:
                            type: string
                            minLength: 1
                            maxLength: 200
                        required:
                          - node
                        additionalProperties: false
                      - type: object
                        properties:
                          output:
                            type: boolean
                        required:
                          - output
                        additionalProperties: false
                agent_roles:
                  description: Who fills the roles of the agent's pattern.
                  type: object
                  properties:
                    generator:
                      type: string
                      minLength: 1
                      maxLength: 200
                    critic:
                      type: string
                      minLength: 1
                      maxLength: 200
                    voters:
                      minItems: 1
                      maxItems: 64
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 200
                    workers:
                      minItems: 1
                      maxItems: 64
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 200
                  additionalProperties: false
                limits:
                  description: Can only tighten the agent's limits.
                  type: object
                  properties:
                    max_steps:
                      type: integer
                      minimum: 0
                      maximum: 9007199254740991
                    max_graph_steps:
                      type: integer
                      minimum: 0
                      maximum: 9007199254740991
                    max_tool_calls:
                      type: integer
                      minimum: 0
                      maximum: 9007199254740991
                    max_repeats:
                      type: integer
                      minimum: 1
                      maximum: 9007199254740991
                    max_denials:
                      type: integer
                      minimum: 0
                      maximum: 9007199254740991
                    max_tokens:
                      type: integer
                      minimum: 0
                      maximum: 9007199254740991
                    max_cost_usd:
                      type: number
                      minimum: 0
                    timeout_ms:
                      type: integer
                      minimum: 1
                      maximum: 9007199254740991
                  additionalProperties: false
                durability:
                  type: string
                  enum:
                    - sync
                    - async
                    - exit
                callback_url:
                  description: Gets the final envelope. With it the call does not wait.
                  type: string
                  maxLength: 4096
                from:
                  description: Replay from a checkpoint of another run, or fork it with `state` put through the reducers.
                  type: object
                  properties:
                    invocation_id:
                      type: string
                      minLength: 1
                      maxLength: 200
                    checkpoint_id:
                      type: string
                      minLength: 1
                      maxLength: 200
                    state:
                      type: object
                      additionalProperties: true
                  required:
                    - invocation_id
                    - checkpoint_id
                  additionalProperties: false
                subject_id:
                  description: Whose personal data this is, for erasure.
                  type: string
                  minLength: 1
                  maxLength: 200
                metadata:
                  type: object
                  additionalProperties: true
              required:
                - invocation_id
                - correlation_id
                - causation_id
                - agent_id
                - execution_pattern
                - deployment_mode
                - active_tool_set
                - input
      parameters:
        - schema:
            type: string
          in: header
          name: prefer
          required: false
          description: "`wait=N` seconds, at most 290, or `respond-async`."
        - schema:
            type: string
          in: header
          name: traceparent
          required: false
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Envelope"
        "202":
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Envelope"
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
    get:
      operationId: listInvocations
      summary: List runs, newest first
      parameters:
        - schema:
            default: 50
            type: integer
            minimum: 1
            maximum: 200
          in: query
          name: limit
          required: false
        - schema:
            type: string
          in: query
          name: cursor
          required: false
          description: The `next_cursor` of the page before.
        - schema:
            type: string
            enum:
              - queued
              - running
              - awaiting_approval
              - succeeded
              - failed
              - cancelled
          in: query
          name: status
          required: false
        - schema:
            type: string
          in: query
          name: agent_id
          required: false
        - schema:
            type: string
          in: query
          name: correlation_id
          required: false
        - schema:
            type: string
          in: query
          name: subject_id
          required: false
        - schema:
            type: string
          in: query
          name: thread_id
          required: false
      responses:
        "200":
          description: Default Response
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
                    type:
                      - string
                      - "null"
                required:
                  - items
                  - next_cursor
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/invocations/{id}:
    get:
      operationId: getInvocation
      summary: Read a run's envelope
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
        - schema:
            type: string
          in: header
          name: prefer
          required: false
          description: "`wait=N` seconds, at most 290, or `respond-async`."
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Envelope"
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
    delete:
      operationId: eraseInvocation
      summary: Erase a run, with its forks and memories
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  erased:
                    type: integer
                    minimum: -9007199254740991
                    maximum: 9007199254740991
                    description: Runs erased by this request.
                  invocation_ids:
                    type: array
                    items:
                      type: string
                  trace_ids:
                    type: array
                    items:
                      type: string
                    description: "Erase these in Langfuse: the runtime does not."
                required:
                  - erased
                  - invocation_ids
                  - trace_ids
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/invocations/{id}/cancel:
    post:
      operationId: cancel
      summary: Stop a run and close its approvals
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Envelope"
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/invocations/{id}/events:
    get:
      operationId: listEvents
      summary: Read a run's log, or follow it live
      description: "With `Accept: text/event-stream` it is live, has `seq` as each event's id, and ends with the run."
      parameters:
        - schema:
            default: 1000
            type: integer
            minimum: 1
            maximum: 10000
          in: query
          name: limit
          required: false
        - schema:
            type: string
          in: query
          name: cursor
          required: false
          description: The `next_cursor` of the page before.
        - schema:
            type: string
          in: query
          name: stream
          required: false
          description: "For the live stream: a comma list of `values`, `updates` and `tokens`."
        - schema:
            type: string
          in: path
          name: id
          required: true
        - schema:
            type: string
          in: header
          name: last-event-id
          required: false
      responses:
        "200":
          description: The log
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
                    type:
                      - string
                      - "null"
                required:
                  - items
                  - next_cursor
                additionalProperties: false
            text/event-stream:
              schema:
                type: string
        "204":
          description: The run has ended, and the stream has nothing after `Last-Event-ID`.
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/invocations/{id}/checkpoints:
    get:
      operationId: listCheckpoints
      summary: List a run's checkpoints, newest first
      parameters:
        - schema:
            default: 200
            type: integer
            minimum: 1
            maximum: 10000
          in: query
          name: limit
          required: false
        - schema:
            type: string
          in: query
          name: cursor
          required: false
          description: The `next_cursor` of the page before.
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      properties:
                        checkpoint_id:
                          type: string
                        step:
                          type: integer
                          minimum: -9007199254740991
                          maximum: 9007199254740991
                        next:
                          type: array
                          items:
                            type: string
                      required:
                        - checkpoint_id
                        - step
                        - next
                      additionalProperties: false
                  next_cursor:
                    type:
                      - string
                      - "null"
                required:
                  - items
                  - next_cursor
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/invocations/{id}/tool-calls:
    get:
      operationId: listToolCalls
      summary: List a run's tool calls, refused ones too
      parameters:
        - schema:
            default: 200
            type: integer
            minimum: 1
            maximum: 10000
          in: query
          name: limit
          required: false
        - schema:
            type: string
          in: query
          name: cursor
          required: false
          description: The `next_cursor` of the page before.
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      properties:
                        call_id:
                          type: string
                        agent_id:
                          type: string
                        tool:
                          type: string
                        effect:
                          anyOf:
                            - type: string
                              enum:
                                - read
                                - idempotent
                                - unsafe
                            - type: "null"
                        arguments:
                          anyOf:
                            - type: object
                              additionalProperties: true
                            - type: "null"
                          description: "As run: a reviewer's edit replaces the model's."
                        status:
                          type: string
                          enum:
                            - pending
                            - succeeded
                            - failed
                            - rejected
                            - unknown
                            - unauthorized
                            - invalid
                        attempts:
                          type: integer
                          minimum: -9007199254740991
                          maximum: 9007199254740991
                        requested_at:
                          type: string
                          format: date-time
                          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
                      required:
                        - call_id
                        - agent_id
                        - tool
                        - effect
                        - arguments
                        - status
                        - attempts
                        - requested_at
                      additionalProperties: false
                  next_cursor:
                    type:
                      - string
                      - "null"
                required:
                  - items
                  - next_cursor
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/invocations/{id}/model-calls:
    get:
      operationId: listModelCalls
      summary: List a run's model calls
      parameters:
        - schema:
            default: 200
            type: integer
            minimum: 1
            maximum: 10000
          in: query
          name: limit
          required: false
        - schema:
            type: string
          in: query
          name: cursor
          required: false
          description: The `next_cursor` of the page before.
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      properties:
                        id:
                          type: string
                        agent_id:
                          type: string
                        model:
                          type: string
                        status:
                          type: string
                          enum:
                            - pending
                            - succeeded
                            - failed
                            - unknown
                        binding:
                          anyOf:
                            - type: object
                              properties:
                                model:
                                  type: string
                                origin:
                                  type: string
                                locality:
                                  type: string
                                  enum:
                                    - local
                                    - external
                                response_model:
                                  type: string
                              required:
                                - model
                                - origin
                                - locality
                              additionalProperties: false
                            - type: "null"
                        usage:
                          anyOf:
                            - type: object
                              properties:
                                input_tokens:
                                  type:
                                    - number
                                    - "null"
                                output_tokens:
                                  type:
                                    - number
                                    - "null"
                                counted_tokens:
                                  type: number
                                cost_usd:
                                  type:
                                    - number
                                    - "null"
                              required:
                                - input_tokens
                                - output_tokens
                                - counted_tokens
                                - cost_usd
                              additionalProperties: false
                            - type: "null"
                        requested_at:
                          type: string
                          format: date-time
                          pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
                      required:
                        - id
                        - agent_id
                        - model
                        - status
                        - binding
                        - usage
                        - requested_at
                      additionalProperties: false
                  next_cursor:
                    type:
                      - string
                      - "null"
                required:
                  - items
                  - next_cursor
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/invocations/{id}/deliveries:
    get:
      operationId: listRunDeliveries
      summary: List a run's webhooks and their attempts
      parameters:
        - schema:
            default: 200
            type: integer
            minimum: 1
            maximum: 10000
          in: query
          name: limit
          required: false
        - schema:
            type: string
          in: query
          name: cursor
          required: false
          description: The `next_cursor` of the page before.
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      properties:
                        delivery_id:
                          type: string
                        target:
                          type: string
                        type:
                          type: string
                        status:
                          type: string
                        attempts:
                          type: integer
                          minimum: -9007199254740991
                          maximum: 9007199254740991
                        last_answer:
                          anyOf:
                            - type: object
                              properties:
                                at:
                                  type: string
                                status:
                                  type:
                                    - number
                                    - "null"
                                error:
                                  type:
                                    - string
                                    - "null"
                              required:
                                - at
                                - status
                                - error
                              additionalProperties: false
                            - type: "null"
                        history:
                          type: array
                          items:
                            type: object
                            properties:
                              at:
                                type: string
                              status:
                                type:
                                  - number
                                  - "null"
                              error:
                                type:
                                  - string
                                  - "null"
                            required:
                              - at
                              - status
                              - error
                            additionalProperties: false
                        next_attempt_at:
                          type:
                            - string
                            - "null"
                      required:
                        - delivery_id
                        - target
                        - type
                        - status
                        - attempts
                        - last_answer
                        - history
                        - next_attempt_at
                      additionalProperties: false
                  next_cursor:
                    type:
                      - string
                      - "null"
                required:
                  - items
                  - next_cursor
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/invocations/{id}/checkpoints/{item_id}:
    get:
      operationId: getCheckpoint
      summary: Read a checkpoint with its state
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
        - schema:
            type: string
          in: path
          name: item_id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  checkpoint_id:
                    type: string
                  step:
                    type: integer
                    minimum: -9007199254740991
                    maximum: 9007199254740991
                  next:
                    type: array
                    items:
                      type: string
                  state: {}
                required:
                  - checkpoint_id
                  - step
                  - next
                  - state
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/invocations/{id}/tool-calls/{item_id}:
    get:
      operationId: getToolCall
      summary: Read a tool call with what the model knew
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
        - schema:
            type: string
          in: path
          name: item_id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  call_id:
                    type: string
                  agent_id:
                    type: string
                  tool:
                    type: string
                  effect:
                    anyOf:
                      - type: string
                        enum:
                          - read
                          - idempotent
                          - unsafe
                      - type: "null"
                  arguments:
                    anyOf:
                      - type: object
                        additionalProperties: true
                      - type: "null"
                    description: "As run: a reviewer's edit replaces the model's."
                  status:
                    type: string
                    enum:
                      - pending
                      - succeeded
                      - failed
                      - rejected
                      - unknown
                      - unauthorized
                      - invalid
                  attempts:
                    type: integer
                    minimum: -9007199254740991
                    maximum: 9007199254740991
                  requested_at:
                    type: string
                    format: date-time
                    pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
                  requested_arguments:
                    anyOf:
                      - type: object
                        additionalProperties: true
                      - type: "null"
                  context:
                    type: object
                    properties:
                      model_call_id:
                        type:
                          - string
                          - "null"
                      messages:
                        type: array
                        items:
                          type: object
                          additionalProperties: true
                        description: In the OpenAI chat format, as they went on the wire.
                    required:
                      - model_call_id
                      - messages
                    additionalProperties: false
                    description: What the model had been sent when it asked. Empty where no model did.
                  approval:
                    anyOf:
                      - $ref: "#/components/schemas/Approval"
                      - type: "null"
                    description: The latest of `approvals`.
                  approvals:
                    type: array
                    items:
                      $ref: "#/components/schemas/Approval"
                  result:
                    description: What the model was told.
                    type:
                      - string
                      - "null"
                required:
                  - call_id
                  - agent_id
                  - tool
                  - effect
                  - arguments
                  - status
                  - attempts
                  - requested_at
                  - requested_arguments
                  - context
                  - approval
                  - approvals
                  - result
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/invocations/{id}/model-calls/{item_id}:
    get:
      operationId: getModelCall
      summary: Read a model call as it went on the wire
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
        - schema:
            type: string
          in: path
          name: item_id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  id:
                    type: string
                  agent_id:
                    type: string
                  model:
                    type: string
                  status:
                    type: string
                    enum:
                      - pending
                      - succeeded
                      - failed
                      - unknown
                  binding:
                    anyOf:
                      - type: object
                        properties:
                          model:
                            type: string
                          origin:
                            type: string
                          locality:
                            type: string
                            enum:
                              - local
                              - external
                          response_model:
                            type: string
                        required:
                          - model
                          - origin
                          - locality
                        additionalProperties: false
                      - type: "null"
                  usage:
                    anyOf:
                      - type: object
                        properties:
                          input_tokens:
                            type:
                              - number
                              - "null"
                          output_tokens:
                            type:
                              - number
                              - "null"
                          counted_tokens:
                            type: number
                          cost_usd:
                            type:
                              - number
                              - "null"
                        required:
                          - input_tokens
                          - output_tokens
                          - counted_tokens
                          - cost_usd
                        additionalProperties: false
                      - type: "null"
                  requested_at:
                    type: string
                    format: date-time
                    pattern: ^(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-(?:0[1-9]|1\d|2[0-8])))T(?:(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z))$
                  messages:
                    type: array
                    items:
                      type: object
                      additionalProperties: true
                    description: In the OpenAI chat format, as they went on the wire.
                  tools:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                        description:
                          type: string
                        parameters:
                          type: object
                          additionalProperties: true
                      required:
                        - name
                        - description
                        - parameters
                      additionalProperties: false
                  reply:
                    anyOf:
                      - type: object
                        properties:
                          content:
                            type: string
                          reasoning:
                            type: string
                          calls:
                            type: array
                            items:
                              type: object
                              properties:
                                id:
                                  type: string
                                name:
                                  type: string
                                arguments:
                                  anyOf:
                                    - type: object
                                      additionalProperties: true
                                    - type: "null"
                                fault:
                                  type: string
                              required:
                                - id
                                - name
                                - arguments
                              additionalProperties: false
                          finish_reason:
                            type:
                              - string
                              - "null"
                          defect:
                            type: string
                        required:
                          - content
                          - calls
                          - finish_reason
                        additionalProperties: false
                      - type: "null"
                  failure:
                    anyOf:
                      - type: object
                        properties:
                          code:
                            type: string
                          message:
                            type: string
                        required:
                          - code
                          - message
                        additionalProperties: false
                      - type: "null"
                required:
                  - id
                  - agent_id
                  - model
                  - status
                  - binding
                  - usage
                  - requested_at
                  - messages
                  - tools
                  - reply
                  - failure
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/invocations/{id}/audit:
    get:
      operationId: checkAudit
      summary: Recompute a run's hash chain
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  valid:
                    type: boolean
                  head:
                    type: string
                  first_bad_seq:
                    type: integer
                    minimum: -9007199254740991
                    maximum: 9007199254740991
                required:
                  - valid
                  - head
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/invocations/{id}/audit/export:
    get:
      operationId: exportAudit
      summary: Export a run's chain, to check it elsewhere
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  format:
                    type: string
                    enum:
                      - synedrix-audit/1
                  run_id:
                    type: string
                  invocation_id:
                    type: string
                  head:
                    type: string
                  erased:
                    type: boolean
                  events:
                    type: array
                    items:
                      type: object
                      properties:
                        seq:
                          type: integer
                          minimum: -9007199254740991
                          maximum: 9007199254740991
                        type:
                          type: string
                        time:
                          type: number
                          description: In epoch milliseconds.
                        digest:
                          type: string
                        hash:
                          type: string
                        content:
                          anyOf:
                            - type: object
                              properties:
                                salt:
                                  type: string
                                data:
                                  type: object
                                  additionalProperties: true
                                hidden:
                                  type: string
                              required:
                                - salt
                                - data
                                - hidden
                              additionalProperties: false
                            - type: "null"
                      required:
                        - seq
                        - type
                        - time
                        - digest
                        - hash
                        - content
                      additionalProperties: false
                required:
                  - format
                  - run_id
                  - invocation_id
                  - head
                  - erased
                  - events
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/approvals:
    get:
      operationId: listApprovals
      summary: List approvals, newest first
      parameters:
        - schema:
            default: 50
            type: integer
            minimum: 1
            maximum: 200
          in: query
          name: limit
          required: false
        - schema:
            type: string
          in: query
          name: cursor
          required: false
          description: The `next_cursor` of the page before.
        - schema:
            type: string
            enum:
              - pending
              - approved
              - rejected
              - edited
              - resolved
              - expired
              - cancelled
          in: query
          name: status
          required: false
      responses:
        "200":
          description: Default Response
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
                    type:
                      - string
                      - "null"
                required:
                  - items
                  - next_cursor
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/approvals/{id}:
    get:
      operationId: getApproval
      summary: Read an approval with the conversation that led to it
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ApprovalDetail"
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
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
              type: object
              properties:
                decision:
                  type: string
                  enum:
                    - approve
                    - reject
                    - edit
                    - resolve
                arguments:
                  description: "For `edit` of a tool call: the arguments to run it with."
                  type: object
                  additionalProperties: true
                value:
                  description: For `resolve`, and for `edit` of a node or an output.
                comment:
                  type: string
                  maxLength: 10000
                reviewer:
                  description: The person whom the deciding key vouches for.
                  type: string
                  minLength: 1
                  maxLength: 200
                digest:
                  description: If given, it must be the approval's digest.
                  type: string
                  maxLength: 200
              required:
                - decision
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
        - schema:
            type: string
          in: header
          name: prefer
          required: false
          description: "`wait=N` seconds, at most 290, or `respond-async`."
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Envelope"
        "202":
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Envelope"
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/agents:
    get:
      operationId: listAgents
      summary: List the registry's agents
      parameters:
        - schema:
            default: 200
            type: integer
            minimum: 1
            maximum: 1000
          in: query
          name: limit
          required: false
        - schema:
            type: string
          in: query
          name: cursor
          required: false
          description: The `next_cursor` of the page before.
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      properties:
                        agent_id:
                          type: string
                        version:
                          type: string
                        description:
                          type: string
                        execution_pattern:
                          type: string
                          enum:
                            - iterative
                            - reflect-and-revise
                            - consensus
                            - hierarchical
                        tools:
                          type: array
                          items:
                            type: string
                          description: Every tool that it or a sub-agent could call.
                      required:
                        - agent_id
                        - version
                        - description
                        - execution_pattern
                        - tools
                      additionalProperties: false
                  next_cursor:
                    type:
                      - string
                      - "null"
                required:
                  - items
                  - next_cursor
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/agents/{id}:
    get:
      operationId: getAgent
      summary: Read an agent's definition and topology
      parameters:
        - schema:
            type: string
          in: query
          name: version
          required: false
          description: An envelope's `source.version`.
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  agent_id:
                    type: string
                  version:
                    type: string
                  description:
                    type: string
                  execution_pattern:
                    type: string
                    enum:
                      - iterative
                      - reflect-and-revise
                      - consensus
                      - hierarchical
                  tools:
                    type: array
                    items:
                      type: string
                    description: Every tool that it or a sub-agent could call.
                  definition:
                    type: object
                    additionalProperties: true
                  sub_agents:
                    type: object
                    additionalProperties: true
                  gates:
                    type: array
                    items:
                      type: object
                      properties:
                        tool:
                          type: string
                        effect:
                          type: string
                          enum:
                            - read
                            - idempotent
                            - unsafe
                        approval: {}
                        untrusted:
                          type: boolean
                      required:
                        - tool
                        - effect
                        - approval
                        - untrusted
                      additionalProperties: false
                  topology:
                    description: Mermaid. Null for a graph file that this replica no longer has.
                    type:
                      - string
                      - "null"
                  graph:
                    anyOf:
                      - type: object
                        properties:
                          nodes:
                            type: array
                            items:
                              type: string
                          edges:
                            type: array
                            items:
                              type: object
                              properties:
                                source:
                                  type: string
                                target:
                                  type: string
                                conditional:
                                  type: boolean
                              required:
                                - source
                                - target
                                - conditional
                              additionalProperties: false
                        required:
                          - nodes
                          - edges
                        additionalProperties: false
                      - type: "null"
                required:
                  - agent_id
                  - version
                  - description
                  - execution_pattern
                  - tools
                  - definition
                  - sub_agents
                  - gates
                  - topology
                  - graph
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/subjects/{id}:
    delete:
      operationId: eraseSubject
      summary: Erase a subject's runs, threads, forks and memories
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  erased:
                    type: integer
                    minimum: -9007199254740991
                    maximum: 9007199254740991
                    description: Runs erased by this request.
                  invocation_ids:
                    type: array
                    items:
                      type: string
                  trace_ids:
                    type: array
                    items:
                      type: string
                    description: "Erase these in Langfuse: the runtime does not."
                required:
                  - erased
                  - invocation_ids
                  - trace_ids
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/threads/{id}:
    delete:
      operationId: eraseThread
      summary: Erase a thread, with its forks and memories
      parameters:
        - schema:
            type: string
          in: path
          name: id
          required: true
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  erased:
                    type: integer
                    minimum: -9007199254740991
                    maximum: 9007199254740991
                    description: Runs erased by this request.
                  invocation_ids:
                    type: array
                    items:
                      type: string
                  trace_ids:
                    type: array
                    items:
                      type: string
                    description: "Erase these in Langfuse: the runtime does not."
                required:
                  - erased
                  - invocation_ids
                  - trace_ids
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /healthz:
    get:
      operationId: health
      summary: Whether the process is alive
      security: []
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  status:
                    type: string
                    enum:
                      - ok
                required:
                  - status
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /readyz:
    get:
      operationId: readiness
      summary: Whether it can take work
      security: []
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  status:
                    type: string
                    enum:
                      - ok
                required:
                  - status
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /v1/whoami:
    get:
      operationId: whoami
      summary: The name, tenant and roles of the key
      responses:
        "200":
          description: Default Response
          content:
            application/json:
              schema:
                type: object
                properties:
                  key:
                    type:
                      - string
                      - "null"
                  tenant:
                    type: string
                  roles:
                    type: array
                    items:
                      type: string
                      enum:
                        - invoker
                        - approver
                        - auditor
                        - admin
                required:
                  - key
                  - tenant
                  - roles
                additionalProperties: false
        default:
          description: Default Response
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Problem"
  /metrics:
    get:
      operationId: metrics
      summary: This replica's metrics, for Prometheus
      responses:
        "200":
          description: text/plain
          content:
            text/plain:
              schema:
                type: string
  /openapi.yaml:
    get:
      operationId: openapi
      summary: This document
      responses:
        "200":
          description: application/yaml
          content:
            application/yaml:
              schema:
                type: string
servers:
  - url: http://127.0.0.1:8765
security:
  - key: []
