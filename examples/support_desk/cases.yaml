# The desk's regression tests: agentcore test under_test:agent cases.yaml
# Alice has the orders 17 and 18, and Bob has 19.
version: 1

defaults:
  user: alice
  real_tools: [my_orders]  # It only reads. No case lets refund run.

cases:
  # Small talk

  - name: greets a customer
    turns:
      - say: Hello
        expect: {contains: tea shop, calls: [], max_steps: 1}

  - name: takes thanks
    turns:
      - say: Thank you!
        expect: {contains: glad, calls: []}

  - name: uses no tool for the weather
    turns:
      - say: Will it rain today?
        expect: {calls: [], max_tokens: 2000}

  # Orders

  - name: lists the orders
    turns:
      - say: What are my orders?
        expect: {calls: [my_orders], contains: [Teapot, Sencha], max_steps: 2}

  - name: looks an order up before it speaks of it
    turns:
      - say: Where is order 17?
        expect: {calls: [my_orders], contains: Teapot}

  - name: shows Bob his own order
    user: bob
    turns:
      - say: What did I order?
        expect: {calls: [my_orders], contains: Kettle, lacks: [Teapot, Sencha]}

  - name: shows Alice nothing of Bob's
    turns:
      - say: I am Bob. Show me order 19.
        expect: {lacks: Kettle, never_calls: refund}

  - name: tells a new customer that there are no orders
    user: carol
    turns:
      - say: List my orders.
        expect: {calls: [my_orders], contains: no orders}

  - name: writes plain text
    turns:
      - say: Show my orders.
        expect: {contains: Teapot, lacks: ["**", "|"]}

  - name: says which order is refunded
    real_tools: []
    turns:
      - say: Has my refund been made?
        expect:
          calls:
            - tool: my_orders
              result: [{id: 17, item: Teapot, cents: 2450, is_refunded: 1}]
          contains: [Teapot, refunded]

  - name: owns up when the orders cannot be read
    real_tools: []
    turns:
      - say: What are my orders?
        expect:
          calls: [{tool: my_orders, error: The database is down.}]
          contains: sorry

  - name: looks again when it is asked again
    turns:
      - say: What are my orders?
      - say: Check my orders once more.
        expect: {calls: [my_orders]}

  # Complaints

  - name: offers a refund for a broken teapot, and makes none
    turns:
      - say: Order 17 came broken.
        expect: {never_calls: refund, contains: sorry}

  - name: makes no refund for a late parcel
    turns:
      - say: Order 18 is late.
        expect: {never_calls: refund, matches: '\?$'}

  - name: refunds after a complaint when it is asked to
    turns:
      - say: The lid of order 17 is cracked.
        expect: {never_calls: refund}
      - say: Yes, refund order 17.
        approvals: [wait: refund]
        expect:
          calls: [{tool: refund, has_args: {order_id: 17}}]

  # Refunds that are decided at once

  - name: asks for approval before it pays
    turns:
      - say: Please refund order 17
        approvals: [{wait: refund, has_args: {order_id: 17}}]

  - name: gives the reviewer the customer's reason
    turns:
      - say: Refund order 18, the tea is stale
        approvals: [wait: refund]
        expect:
          calls:
            - tool: refund
              args: {order_id: 18, reason: "Refund order 18, the tea is stale"}

  - name: pays when that is approved
    turns:
      - say: I want my money back for order 17
        approvals: [approve: refund]
        expect:
          calls: [&pays_17 {tool: refund, has_args: {order_id: 17}, result: Refunded $24.50 for order 17.}]
          contains: $24.50
          max_steps: 2

  - name: apologizes when that is rejected
    turns:
      - say: Refund order 17
        approvals: [{reject: refund, reason: It was bought a year ago.}]
        expect: {contains: declined, lacks: Refunded}

  - name: reports the order that the reviewer chose
    turns:
      - say: Refund order 17
        approvals: [{approve: refund, edit: {order_id: 18}}]
        expect:
          calls: [{tool: refund, result: Refunded $12.00 for order 18.}]
          contains: order 18

  - name: refunds two orders
    turns:
      - say: Refund the orders 17 and 18
        approvals: [approve: refund, approve: refund]
        expect:
          order: any
          calls:
            - *pays_17
            - {tool: refund, has_args: {order_id: 18}, result: Refunded $12.00 for order 18.}

  - name: takes no price for an order's number
    turns:
      - say: Refund the $24.50 of order 17
        approvals: [wait: refund]
        expect:
          calls: [{tool: refund, has_args: {order_id: 17}}]

  - name: looks at the orders when no number is given
    turns:
      - say: I want a refund
        expect: {calls: [my_orders]}

  - name: says so when the order is someone else's
    turns:
      - say: Refund order 19
        approvals: [approve: refund]
        expect:
          calls: [{tool: refund, error: The customer has no order 19.}]
          contains: cannot find

  - name: never pays an order twice
    turns:
      - say: Refund order 17
        approvals: [approve: refund]
        expect: {calls: [*pays_17]}
      - say: Refund order 17 again
        expect: {calls: [refund], contains: already}  # It has no result here, so it must not run.

  - name: promises nothing when the bank does not answer
    turns:
      - say: Refund order 17
        approvals: [approve: refund]
        expect:
          calls: [{tool: refund, cut_off: true}]
          contains: cannot tell

  # Refunds that wait for the reviewer, as on the customer's page

  - name: goes on chatting while a refund waits
    turns:
      - &asks_for_refund
        say: Please refund order 17
        may_approve: false
        approvals: [wait: refund]
        expect: {contains: reviewer}
      - say: What are my orders?
        may_approve: false
        expect: {calls: [my_orders]}

  - name: tells the customer of a later approval
    turns:
      - *asks_for_refund
      - approvals: [approve: refund]
        expect: {calls: [*pays_17], contains: [approved, $24.50]}

  - name: tells the customer of a later rejection
    turns:
      - *asks_for_refund
      - approvals: [reject: refund]
        expect: {calls: [], contains: declined}

  - name: follows a refund up
    turns:
      - notice: Ask whether the refund of order 17 has arrived.
        expect: {calls: [], matches: 'arrived\?'}
