"""Reads an invoice into a typed value. If the lines don't add up, the model is told so and tries again.

python extract_invoice.py openai:MODEL "Two teapots at 24.50 each, 49.00 in all, due 3 March 2027"
"""

import datetime
import sys
from decimal import Decimal

from pydantic import BaseModel, model_validator

from agentcore import ChatAgent


class Line(BaseModel):
    item: str
    quantity: int
    unit_price: Decimal


class Invoice(BaseModel):
    lines: list[Line]
    total: Decimal
    due: datetime.date | None

    @model_validator(mode="after")
    def check_total(self) -> "Invoice":
        if (found := sum(line.quantity * line.unit_price for line in self.lines)) != self.total:
            raise ValueError(f"the lines add up to {found}, and not to the total")
        return self


def extract(model: str, text: str) -> Invoice:
    return (
        ChatAgent(model, prompt="Extract the invoice from the user's text.", output=Invoice).chat(text).value
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(extract(*sys.argv[1:]).model_dump_json(indent=2))
