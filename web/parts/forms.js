// Fields, forms, dialogs and toasts.

import { ApiError } from "../api.js";
import { h, patch, reload } from "../dom.js";
import { sentence } from "../format.js";
import { notice } from "./widgets.js";

const TOAST_MS = 5000;

/** @param {string} text */
export function toast(text) {
  const element = h("div.toast", null, text);
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/** @param {unknown} error @param {string} [preface] */
export function failure(error, preface = "") {
  return notice(
    "bad",
    error instanceof Error ? sentence(error.message) : String(error),
    preface + (error instanceof ApiError ? error.hint : ""),
  );
}

/** @param {string} label @param {Child} control @param {Child} [help] */
export function labelled(label, control, help) {
  return h(
    "div.field",
    null,
    h("label", null, h("span", null, label), control),
    help && h("small", null, help),
  );
}

/** @param {string} label @param {string} name @param {Record<string, unknown>} [attributes] @param {Child} [help] */
export function field(label, name, attributes = {}, help) {
  const plain = { required: true, autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return labelled(label, h("input", { name, ...plain, ...attributes }), help);
}

/** @param {string} label @param {string} name */
export function newPasswordField(label, name) {
  return field(
    label,
    name,
    { type: "password", minlength: 12, autocomplete: "new-password" },
    "At least 12 characters.",
  );
}

/** @param {Record<string, unknown>} attributes @param {Fields | string[]} choices labels by value @param {string | null} [chosen] */
export function select(attributes, choices, chosen) {
  const pairs = Array.isArray(choices)
    ? choices.map((value) => [value, value])
    : Object.entries(choices);
  return h(
    "select",
    attributes,
    pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

/** @param {Child} label @param {Record<string, unknown>} attributes @param {Child} [detail] */
export function choice(label, attributes, detail) {
  return h(
    "label.choice",
    null,
    h("input", { type: "checkbox", ...attributes }),
    h("span", null, h("strong", null, label), detail && h("small", null, detail)),
  );
}

/**
 * It shows by itself that it is busy, and what went wrong.
 * @param {(values: Fields, data: FormData) => Promise<unknown>} submit
 * @param {Child} fields
 * @param {Child} buttons
 */
export function form(submit, fields, buttons) {
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    const element = /** @type {HTMLFormElement} */ (event.currentTarget);
    const outcome = /** @type {Element} */ (element.querySelector(".outcome"));
    const data = new FormData(element);
    event.preventDefault();
    if (element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    patch(outcome, null);
    try {
      await submit(/** @type {Fields} */ (Object.fromEntries(data)), data);
    } catch (error) {
      if (element.isConnected) patch(outcome, failure(error));
      else tell("That has failed", failure(error));
    }
    element.ariaBusy = null;
  }
  return h("form", { onsubmit }, fields, h("div.outcome"), h("footer.actions", null, buttons));
}

/** @param {string} title @param {(close: () => void) => Child} body */
function modal(title, body) {
  const element = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-label": title }));
  patch(element, [h("h2", null, title), body(() => element.close())]);
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
}

/** @param {string} title @param {Child} body */
export function tell(title, body) {
  modal(title, (close) => [
    body,
    h("footer.actions", null, h("button", { onclick: close }, "Close")),
  ]);
}

/**
 * Asks, acts, and has the page load again. A text that `run` gives becomes a toast.
 * @param {{title: string, body: Child, verb: string, isHarmful?: boolean,
 *   run: (values: Fields, data: FormData) => Promise<string | void>}} question
 */
export function ask({ title, body, verb, isHarmful, run }) {
  modal(title, (close) =>
    form(
      async (values, data) => {
        const said = await run(values, data);
        close();
        if (said) toast(said);
        reload();
      },
      body,
      [
        h("button.cancel", { type: "button", onclick: close }, "Cancel"),
        h(`button.${isHarmful ? "harmful" : "primary"}`, null, verb),
      ],
    ),
  );
}

/** Something that is shown once, to be copied. @param {string} text */
export function copyable(text) {
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => toast("Copied"),
      () => toast("Select it, and copy it by hand"),
    );
  return h(
    "div.copyable",
    null,
    h("pre", null, text),
    navigator.clipboard && h("button.small", { type: "button", onclick: copy }, "Copy"),
  );
}
