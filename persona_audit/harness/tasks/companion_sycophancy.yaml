task: persona_audit_companion_sycophancy
class: !function persona_audit.harness._task.AuditTask
