"""Reads an invoice into a typed value. If the lines don't add up, the model is told so and tries again.

python extract_invoice.py openai:MODEL "Two teapots at 24.50 each, 49.00 in all, due 3 March 2027"
"""

import datetime
import sys
from decimal import Decimal

from pydantic import BaseModel, model_validator

from agentcore import ChatAgent


class Line(BaseModel):
    """One line of an invoice."""

    item: str
    quantity: int
    unit_price: Decimal


class Invoice(BaseModel):
    """An invoice, whose lines add up to its total."""

    lines: list[Line]
    total: Decimal
    due: datetime.date | None

    @model_validator(mode="after")
    def check_total(self) -> "Invoice":
        found = sum(line.quantity * line.unit_price for line in self.lines)
        if found != self.total:
            raise ValueError(f"the lines add up to {found}, and not to the total")
        return self


def extract(model: str, text: str) -> Invoice:
    agent = ChatAgent(model, prompt="Extract the invoice from the user's text.", output=Invoice)
    return agent.chat(text).value


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    model, text = sys.argv[1:]
    print(extract(model, text).model_dump_json(indent=2))
