// Keeps what is typed into a form for as long as the tab is open, so that it outlasts a reload or a restart.

const FIELDS = "textarea, select, input:not([type=hidden])";

export function isField(node) {
  return node.matches?.(FIELDS) ?? false;
}

/** Whether a person has changed a field from what the server sent. */
export function isEdited(field) {
  if (field.matches("select")) {
    const first = [...field.options].findIndex((option) => option.defaultSelected);
    return field.selectedIndex !== Math.max(first, 0);
  }
  if (field.matches("[type=checkbox], [type=radio]")) return field.checked !== field.defaultChecked;
  return field.value !== field.defaultValue;
}

export function editedFields(form) {
  return [...form.querySelectorAll(FIELDS)].filter(isEdited);
}

// In a form, `.id` is the field of that name.
function keyOf(form) {
  return `draft ${form.getAttribute("action")} ${form.getAttribute("id")}`;
}

export function saveDraft(form) {
  const texts = editedFields(form).filter((field) => field.matches("textarea, input:not([type]), [type=text]"));
  if (texts.length) sessionStorage.setItem(keyOf(form), JSON.stringify(texts.map(({ name, value }) => [name, value])));
  else dropDraft(form);
}

export function dropDraft(form) {
  sessionStorage.removeItem(keyOf(form));
}

export function restoreDrafts() {
  for (const form of document.querySelectorAll("form[method=post][id]")) {
    for (const [name, value] of JSON.parse(sessionStorage.getItem(keyOf(form)) ?? "[]")) {
      const field = form.querySelector(`[name="${CSS.escape(name)}"]`);
      if (!field || isEdited(field)) continue;
      field.value = value;
      // An edit that is out of sight could be approved unseen.
      field.closest("details")?.setAttribute("open", "");
    }
  }
}
