<?xml version="1.0" encoding="UTF-8"?>
<orders xmlns="urn:example:orders" xmlns:a="urn:example:address">
  <header>
    <shop>Web &amp; Phone</shop>
    <sent>2026-04-27</sent>
  </header>
  <order id="1001">
    <a:city>Zürich</a:city>
    <line sku="A-1"><qty>2</qty><price currency="EUR">19.90</price></line>
    <line sku="B-7"><qty>1</qty><price currency="EUR">5.00</price></line>
    <discount>4.80</discount>
  </order>
  <order id="1002">
    <a:city>Lyon</a:city>
    <line sku="C-3"><qty>3</qty><price currency="EUR">0.10</price></line>
  </order>
</orders>
