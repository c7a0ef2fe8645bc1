import { call, loadSession, session } from "../api.js";
import { h, redraw } from "../dom.js";
import { copyable, field, form } from "../parts/forms.js";
import { heading, link } from "../parts/widgets.js";

const MARGIN = 4;

/** @param {string[]} rows of "0" and "1" */
function drawCode(rows) {
  const side = rows.length + 2 * MARGIN;
  const squares = rows.flatMap((row, y) =>
    [...row].map((cell, x) => (cell === "1" ? `M${x + MARGIN} ${y + MARGIN}h1v1h-1z` : "")),
  );
  return h(
    "svg.qr",
    { viewBox: `0 0 ${side} ${side}`, role: "img", "aria-label": "QR code" },
    h("path", { d: squares.join("") }),
  );
}

/** @returns {Page} */
export function mfaPage() {
  /** @type {{key: string, qr_rows: string[]}} */
  let offer;
  /** @type {string[] | null} */
  let recoveryCodes = null;

  /** @param {Fields} values */
  async function submit(values) {
    recoveryCodes = (await call("POST", "/v1/account/mfa/confirm", values)).recovery_codes;
    await loadSession();
    redraw();
  }

  return {
    title: "Two-factor authentication",
    load: async () => (offer ??= await call("POST", "/v1/account/mfa")),
    view: () =>
      recoveryCodes
        ? [
            heading(
              "Keep your recovery codes",
              "Each lets you log in once without your phone. They are not shown again.",
            ),
            h(
              "section.card.padded.narrow",
              { "data-key": "codes" },
              copyable(recoveryCodes.join("\n")),
              h("footer.actions", null, link("#/", "I have saved them", "primary")),
            ),
          ]
        : [
            heading(
              "Set up two-factor authentication",
              session().user.has_mfa
                ? "Your present key and recovery codes work until you confirm the new one."
                : "Changing pipelines and making tokens both need it.",
            ),
            h(
              "section.card.padded.narrow",
              null,
              h("p", null, "Scan this with an authenticator app, or type the key into one."),
              drawCode(offer.qr_rows),
              copyable(offer.key.replace(/.{4}(?!$)/g, "$& ")),
              form(
                submit,
                field("The app's code", "code", {
                  inputmode: "numeric",
                  autocomplete: "one-time-code",
                  autofocus: true,
                }),
                [link("#/", "Not now"), h("button.primary", null, "Confirm")],
              ),
            ),
          ],
  };
}
