import { call, canWrite, list, path, session } from "../api.js";
import { h } from "../dom.js";
import { ask, copyable, field, labelled, newPasswordField, select, tell } from "../parts/forms.js";
import { badge, card, empty, heading, link, table, time } from "../parts/widgets.js";

function changePassword() {
  ask({
    title: "Change your password",
    verb: "Change",
    body: [
      h("p", null, "Your other logins end."),
      field("Present password", "password", { type: "password", autocomplete: "current-password" }),
      newPasswordField("New password", "new_password"),
    ],
    run: (values) =>
      call("PUT", "/v1/account/password", values).then(() => "Your password is changed"),
  });
}

function createToken() {
  const lifetimes = { "30d": "In 30 days", "90d": "In 90 days", "365d": "In a year", "": "Never" };
  ask({
    title: "New token",
    verb: "Create",
    body: [
      field("Name", "name", { placeholder: "deploy script" }),
      labelled(
        "Scope",
        select({ name: "scope" }, ["pipelines:read", ...(canWrite() ? ["pipelines:write"] : [])]),
      ),
      labelled("Expires", select({ name: "expires" }, lifetimes, "90d")),
    ],
    async run({ name, scope, expires }) {
      const { token } = await call("POST", "/v1/tokens", {
        name,
        scope,
        expires: expires || undefined,
      });
      tell("Your new token", [
        h("p", null, "Copy it now. It is not shown again."),
        copyable(token),
      ]);
    },
  });
}

/** @param {Token} token */
function revoke(token) {
  ask({
    title: `Revoke ${token.name}?`,
    body: h("p", null, "Whatever uses it is refused from now on."),
    verb: "Revoke",
    isHarmful: true,
    run: () => call("DELETE", path`/v1/tokens/${token.id}`).then(() => "Revoked"),
  });
}

/** @returns {Page} */
export function accountPage() {
  /** @type {Token[]} */
  let tokens = [];
  return {
    title: "Account",
    load: async () => (tokens = await list("/v1/tokens")),
    view() {
      const { user, passed_mfa: hasPassed } = session();
      return [
        heading("Account", user.email),
        card(
          "Logging in",
          null,
          h(
            "div.setting",
            null,
            h("span", null, "Password"),
            h("button", { onclick: changePassword }, "Change"),
          ),
          h(
            "div.setting",
            null,
            h(
              "span",
              null,
              "Two-factor authentication ",
              user.has_mfa ? badge("on", "good") : badge("off", "warn"),
            ),
            link(
              "#/account/mfa",
              user.has_mfa ? "Replace" : "Set up",
              user.has_mfa ? "" : "primary",
            ),
          ),
        ),
        card(
          "API tokens",
          h("button", { onclick: createToken, disabled: !hasPassed }, "New token"),
          tokens.length === 0
            ? empty(
                "No tokens",
                hasPassed
                  ? [
                      "A token lets a script call ",
                      h("a", { href: "/v1/openapi.json" }, "the API"),
                      ".",
                    ]
                  : "Making one needs two-factor authentication.",
              )
            : table(tokens, [
                ["Name", (token) => token.name, "lead"],
                ["Scope", (token) => h("code", null, token.scope)],
                ["Made by", (token) => token.created_by ?? "the operator"],
                ["Made", (token) => time(token.created_at)],
                ["Expires", (token) => (token.expires_at ? time(token.expires_at) : "never")],
                [
                  "",
                  (token) => h("button.small", { onclick: () => revoke(token) }, "Revoke"),
                  "tools",
                ],
              ]),
        ),
      ];
    },
  };
}
