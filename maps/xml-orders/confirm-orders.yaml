# syncpoint run confirm-orders.yaml
# syncpoint peek local:orders
# cat confirmations.xml
map: confirm-orders
description: Put each order of an XML document on a queue as JSON, and confirm them all in XML.

inputs:
  orders:
    from: file:orders.xml
    element: order
    namespaces:                    # these prefixes are the map's own, whatever the document uses
      default: urn:example:orders
      address: urn:example:address
    context:
      header: orders/header        # so an order can read order.header
    lists: [line]                  # a list in every order, also in one with a single line
    optional: [discount]
    fields:
      "@id": integer
      line/qty: integer
      line/price/#text: decimal
      discount: decimal
      header/sent: date

outputs:
  priced:
    to: local:orders
    for: order in orders
    body:
      id: =order["@id"]
      shop: =order.header.shop
      sent: =order.header.sent
      city: =order["address:city"]
      total: =sum(line.qty * line.price["#text"] for line in order.line) - coalesce(order.discount, 0)

  confirmations:
    to: file:confirmations.xml
    on_success: replace
    root: confirmations
    element: confirmed
    for: order in priced
    body:
      "@order": =order.id
      shop: =order.shop
      total: =order.total
