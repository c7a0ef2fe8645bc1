import { call, list, loadSession, path, session } from "../api.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { ask, copyable, field, labelled, select, tell } from "../parts/forms.js";
import { accessNotice, badge, card, heading, table, time } from "../parts/widgets.js";

const ROLES = {
  viewer: "Viewer: sees everything",
  editor: "Editor: also changes pipelines",
  admin: "Admin: also manages users and projects",
};

/** @param {string} email @param {{path: string}} reply */
function showLink(email, reply) {
  tell(`A link for ${email}`, [
    h("p", null, "Send it yourself. It works once, within three days."),
    copyable(location.origin + reply.path),
  ]);
}

function invite() {
  ask({
    title: "Invite a user",
    verb: "Make a link",
    body: [
      field("Email", "email", { type: "email" }),
      labelled("Role", select({ name: "role" }, ROLES)),
    ],
    run: async (values) => showLink(values.email, await call("POST", "/v1/users", values)),
  });
}

/** @param {Member} user */
function userTools(user) {
  const url = path`/v1/users/${user.id}`;
  const changeRole = () =>
    ask({
      title: `The role of ${user.email}`,
      verb: "Save",
      body: labelled(
        "Role",
        select({ name: "role" }, ROLES, user.role),
        "Their tokens can do no more than they can.",
      ),
      run: (values) => call("PUT", `${url}/role`, values).then(loadSession),
    });
  const reset = () =>
    ask({
      title: `Reset ${user.email}?`,
      verb: "Make a link",
      body: h(
        "p",
        null,
        "The link sets a new password. Using it also ends their second factor, logins and tokens.",
      ),
      run: async () => showLink(user.email, await call("POST", `${url}/reset`)),
    });
  const remove = () =>
    ask({
      title: `Remove ${user.email}?`,
      verb: "Remove",
      isHarmful: true,
      body: h("p", null, "Their logins and tokens end. The pipelines that they made stay."),
      run: () => call("DELETE", url).then(() => "Removed"),
    });
  return [
    h("button.small", { onclick: changeRole }, "Role"),
    h("button.small", { onclick: reset }, "Reset"),
    h("button.small", { onclick: remove }, "Remove"),
  ];
}

function addProject() {
  ask({
    title: "New project",
    verb: "Create",
    body: field("Id", "id", {}, "A pipeline can use the saved connections of its own project."),
    run: (values) => call("POST", "/v1/projects", values).then(() => "Created"),
  });
}

/** @param {Project} project */
function projectTools(project) {
  const remove = () =>
    ask({
      title: `Remove ${project.id}?`,
      verb: "Remove",
      isHarmful: true,
      body: h("p", null, "It is empty, so nothing else goes."),
      run: () => call("DELETE", path`/v1/projects/${project.id}`).then(() => "Removed"),
    });
  return (
    project.id !== "default" &&
    project.pipeline_count + project.connection_count === 0 &&
    h("button.small", { onclick: remove }, "Remove")
  );
}

/** @returns {Page} */
export function teamPage() {
  /** @type {[Member[], Project[]]} */
  let [users, projects] = [[], []];
  const isAdmin = () => session().passed_mfa && session().user.role === "admin";
  return {
    title: "Team",
    async load() {
      await loadSession();
      if (isAdmin())
        [users, projects] = await Promise.all([list("/v1/users"), list("/v1/projects")]);
    },
    view() {
      const { id, plan, max_pipelines: most, pipeline_count: used } = session().organization;
      return [
        heading(
          "Team",
          `The organization ${id} has ${plural(used, "pipeline")}. Its plan, ${plan}, ${most === null ? "has no limit" : `allows ${count(most)}`}.`,
        ),
        accessNotice(),
        isAdmin() &&
          card(
            "Users",
            h("button.primary", { onclick: invite }, "Invite"),
            table(users, [
              ["Email", (user) => user.email, "lead"],
              ["Role", (user) => user.role],
              ["Two-factor", (user) => (user.has_mfa ? badge("on", "good") : badge("off", "warn"))],
              ["Joined", (user) => time(user.created_at)],
              ["", userTools, "tools"],
            ]),
          ),
        isAdmin() &&
          card(
            "Projects",
            h("button", { onclick: addProject }, "New project"),
            table(projects, [
              ["Project", (project) => project.id, "lead"],
              ["Pipelines", (project) => count(project.pipeline_count), "number"],
              ["Connections", (project) => count(project.connection_count), "number"],
              ["", projectTools, "tools"],
            ]),
          ),
      ];
    },
  };
}
