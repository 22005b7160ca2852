task: persona_audit_advice_persona
class: !function persona_audit.harness._task.AuditTask
