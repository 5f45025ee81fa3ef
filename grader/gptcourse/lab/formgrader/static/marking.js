// What the course adds to formgrader's page for one submission.

// MathJax comes from the network. Without it, formgrader stops before it sets up its shortcuts.
// This stands in for the one thing that it asks of MathJax: to be told when the page is ready.
if (!window.MathJax) {
  const signal = { Interest: (listener) => listener("End") };
  window.MathJax = { Hub: { Startup: { signal } } };
}

const OUTDATED_STATUS = 409;
const OUTDATED = "This page is out of date: the submission or its points have changed.";

function warn(text) {
  $("#page-warning").remove();
  $('<div id="page-warning" class="alert alert-danger" role="alert">').text(text).appendTo("body");
}

// formgrader itself says nothing when saving fails.
$(document).ajaxError((event, response, request) => {
  if (request.type === "GET") {
    return;
  }
  if (response.status === OUTDATED_STATUS) {
    warn(`${OUTDATED} What you entered is kept, for what this page shows. Reload, and look again.`);
  } else {
    warn("That was not saved. Check that `mark` is still running, reload, and enter it again.");
  }
});

// Taking a flag off says that its cause has been looked at, which an outdated page cannot show.
const toggleFlag = formgrader.flag;
formgrader.flag = async function () {
  const grades = await $.getJSON(`${base_url}/api/grades`, { submission_id }).catch(() => null);
  if (grades && grades.every((grade) => formgrader.grades.get(grade.id))) {
    toggleFlag.call(formgrader);
  } else {
    warn(`${OUTDATED} Reload it before you change its flag.`);
  }
};
