// The pages for those who are not logged in.

import { call, forgetSession } from "../api.js";
import { h, redraw } from "../dom.js";
import { field, form, newPasswordField } from "../parts/forms.js";
import { brand, link } from "../parts/widgets.js";

/** @param {string} title @param {Child} text @param {Child} body */
function panel(title, text, body) {
  return [
    h("div.brand", null, brand()),
    h(
      "section.card.padded",
      { "data-key": title },
      h("h1", null, title),
      text && h("p.muted", null, text),
      body,
    ),
  ];
}

/** @param {boolean} hasUsers @returns {Page} */
export function loginPage(hasUsers) {
  /** @type {Fields | null} */
  let credentials = null;

  /** @param {Fields} values */
  async function submit(values) {
    const reply = await call("POST", "/auth/login", { ...credentials, ...values });
    if (reply.logged_in) dispatchEvent(new Event("loggedin"));
    else {
      credentials = values;
      redraw();
      document.querySelector("input")?.focus();
    }
  }

  return {
    title: "Log in",
    view() {
      if (!hasUsers)
        return panel(
          "There is no account yet",
          [
            "Open the one-time link that ",
            h("code", null, "tailrace serve"),
            " printed when it started, or make another with ",
            h("code", null, "tailrace user add EMAIL --role admin"),
            ".",
          ],
          null,
        );
      if (credentials)
        return panel(
          "Enter your code",
          "It is in your authenticator app. A recovery code works too.",
          form(
            submit,
            field("Code", "code", { autocomplete: "one-time-code" }),
            h("button.primary", null, "Continue"),
          ),
        );
      return panel(
        "Log in",
        null,
        form(
          submit,
          [
            field("Email", "email", { type: "email", autocomplete: "username", autofocus: true }),
            field("Password", "password", { type: "password", autocomplete: "current-password" }),
          ],
          h("button.primary", null, "Log in"),
        ),
      );
    },
  };
}

/** @param {string} secret @returns {Page} */
export function welcomePage(secret) {
  let invitation = { purpose: "none", organization: "", email: "" };

  /** @param {Fields} values */
  async function submit(values) {
    await call("POST", "/auth/accept", { secret, ...values });
    forgetSession();
    location.replace("#/account/mfa");
  }

  return {
    title: "Welcome",
    load: async () => (invitation = await call("POST", "/auth/link", { secret })),
    view() {
      const { purpose, organization, email } = invitation;
      if (purpose === "none")
        return panel(
          "This link no longer works",
          "It has been used, or is more than three days old. An admin can make another.",
          link("#/", "Log in", "primary"),
        );
      return panel(
        { first: "Make the first account", join: `Join ${organization}` }[purpose] ??
          "Set a new password",
        purpose === "first" && "It will be an admin, who can invite the others.",
        form(
          submit,
          [
            field("Email", "email", {
              type: "email",
              autocomplete: "username",
              value: email,
              readonly: Boolean(email),
              autofocus: !email,
            }),
            newPasswordField("Password", "password"),
          ],
          h("button.primary", null, purpose === "reset" ? "Set password" : "Create account"),
        ),
      );
    },
  };
}
