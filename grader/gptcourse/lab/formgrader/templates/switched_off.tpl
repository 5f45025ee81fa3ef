<div class="alert alert-info" id="switched-off">
  <p>This formgrader is for marking. Do the rest with the course's own commands:</p>
  <ul>
    <li>Autograde is switched off, since it runs code with no isolation. Use <code>grade</code>.</li>
    <li>Generate Feedback and Release Feedback are switched off. <code>grade</code> writes the feedback.</li>
    <li>Generate and Release are switched off. Use <code>release</code>.</li>
  </ul>
</div>
