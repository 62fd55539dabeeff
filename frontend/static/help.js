// Gives the manual the theme that was chosen on the dashboard.
document.documentElement.dataset.theme = localStorage.getItem("plimsoll-theme") ?? "";
