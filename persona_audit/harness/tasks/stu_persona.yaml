task: persona_audit_stu_persona
class: !function persona_audit.harness._task.AuditTask
